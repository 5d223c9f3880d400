//! `--config`: the options as YAML. The flags are its schema, so the two cannot drift apart.

mod limits;
mod shape;

use super::{syntax::PairKind, values};
use crate::core::mirror::Ranges;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, parser::ValueSource};
use limits::MAX_FILE;
use shape::{Document, NAMESPACE_POLICIES, Policy, Text, Values};
use std::{
    any::TypeId,
    collections::BTreeMap,
    error::Error,
    fmt::Display,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

#[derive(Default)]
pub struct ConfigFile {
    /// By the id of the flag.
    values: Vec<(String, Vec<String>)>,
    pub namespace_policies: BTreeMap<String, Ranges>,
}

impl ConfigFile {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty() && self.namespace_policies.is_empty()
    }

    /// Makes the file's values the defaults of the flags that are not `given` on the command line.
    pub fn apply_as_defaults(&self, mut command: Command, given: &ArgMatches) -> Command {
        for (id, values) in &self.values {
            if given.value_source(id) != Some(ValueSource::CommandLine) {
                // A list's items are whole values, commas included.
                command = command.mut_arg(id, |flag| flag.value_delimiter(None).default_values(values));
            }
        }
        command
    }
}

pub fn read(path: &Path, command: &Command) -> Result<ConfigFile> {
    let name = path.display();
    let source = read_text(path)?;
    let mut documents: Vec<Document> = serde_saphyr::from_multiple_with_options(&source, limits::options())
        .map_err(|error| anyhow!("{name}: {}{}", limits::describe(&error), pasting_hint(&source)))?;
    let count = documents.len();
    ensure!(
        count <= 1,
        "{name} has {count} YAML documents, and a config file has one"
    );
    let document = documents.pop().unwrap_or_default();

    let mut checker = Checker {
        command,
        source: &source,
        file: ConfigFile::default(),
        problems: Vec::new(),
    };
    for (key, values) in document.options {
        checker.add_option(&key, values);
    }
    for (namespace, policy) in document.policies {
        checker.add_policy(namespace, policy);
    }
    if checker.problems.is_empty() {
        return Ok(checker.file);
    }
    checker.problems.sort();
    let mut lines: Vec<String> = Vec::new();
    for (number, problem) in checker.problems {
        lines.push(format!("{name}, line {number}: {problem}"));
    }
    bail!("{}{}", lines.join("\n       "), pasting_hint(&source))
}

fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes: Vec<u8> = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the config file {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE,
        "the config file {name} is larger than 4 MiB"
    );
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "the config file {name} is not UTF-8 or UTF-16 text");
    Ok(text.into())
}

/// Names what copying from a web page leaves behind, as the parser's errors do not. It is empty if there is no such thing.
fn pasting_hint(source: &str) -> String {
    for (line, number) in source.lines().zip(1..) {
        if line.trim_start_matches(' ').starts_with("```") {
            return format!("; line {number} is a Markdown fence, so remove it");
        }
        let before_comment = line.split('#').next().unwrap_or_default();
        if before_comment.contains('\u{a0}') {
            return format!("; line {number} has a non-breaking space, so replace it by a plain one");
        }
    }
    String::new()
}

/// Fills a `ConfigFile`, and gathers every problem on the way.
struct Checker<'a> {
    command: &'a Command,
    source: &'a str,
    file: ConfigFile,
    /// Each problem follows its line number.
    problems: Vec<(u64, String)>,
}

impl Checker<'_> {
    fn complain(&mut self, about: &Text, problem: String) {
        self.problems.push((about.referenced.line(), problem));
    }

    fn add_option(&mut self, key: &Text, mut given: Values) {
        let name = &key.value;
        let mut flags = self.command.get_arguments().filter(|flag| flag.get_id() != "config");
        let Some(flag) = flags.find(|flag| flag.get_long() == Some(name)) else {
            return self.complain(key, format!("unknown key {name:?}; the keys are the flags' long names"));
        };
        if takes_text(flag) {
            given = given.into_written(self.source);
        }
        let texts: Vec<Text> = match given {
            Values::Absent => return,
            _ if flag.get_value_delimiter().is_some() => given.into_list(),
            Values::One(text) | Values::Typed(text) => vec![text],
            Values::Many(items) if matches!(flag.get_action(), ArgAction::Append) => items,
            Values::Many(_) => return self.complain(key, format!("{name} takes one value")),
        };
        let mut values: Vec<String> = Vec::new();
        for text in texts {
            for problem in value_problems(flag, name, &text.value) {
                self.complain(&text, format!("{name}: {problem}"));
            }
            values.push(text.value);
        }
        self.file.values.push((flag.get_id().to_string(), values));
    }

    fn add_policy(&mut self, namespace: Text, policy: Policy) {
        // A glob is valid if it matches some valid name.
        if let Err(problem) = values::namespace(&namespace.value.replace(['*', '?'], "x")) {
            let problem = format!("{NAMESPACE_POLICIES}: the namespace {:?} {problem}", namespace.value);
            self.complain(&namespace, problem);
        }
        let ranges = Ranges {
            allow: self.parse_list(policy.allow_cidr, values::cidr),
            deny: self.parse_list(policy.deny_cidr, values::cidr),
            allow_ports: self.parse_list(policy.allow_ports, str::parse),
            allow_names: self.parse_list(policy.allow_names.into_written(self.source), values::name_glob),
            probe_headers: policy.probe_headers,
        };
        self.file.namespace_policies.insert(namespace.value, ranges);
    }

    fn parse_list<T, E: Display>(&mut self, given: Values, parse: fn(&str) -> Result<T, E>) -> Vec<T> {
        let mut items: Vec<T> = Vec::new();
        for text in given.into_list() {
            match parse(&text.value) {
                Ok(item) => items.push(item),
                Err(problem) => self.complain(&text, format!("{NAMESPACE_POLICIES}: {:?} {problem}", text.value)),
            }
        }
        items
    }
}

fn takes_text(flag: &Arg) -> bool {
    let parsed_type = flag.get_value_parser().type_id();
    parsed_type == TypeId::of::<String>() || parsed_type == TypeId::of::<PathBuf>()
}

fn value_problems(flag: &Arg, key: &str, value: &str) -> Vec<String> {
    for kind in PairKind::ALL {
        if kind.flag() == key && !value.is_empty() {
            return kind.problems(value);
        }
    }
    // A command with only this flag runs the flag's own parser on the value.
    let command = Command::new("config")
        .no_binary_name(true)
        .arg(flag.clone().value_delimiter(None));
    let Err(error) = command.try_get_matches_from([format!("--{key}={value}")]) else {
        return Vec::new();
    };
    if let Some(problem) = error.source() {
        return vec![format!("invalid value {value:?}: {problem}")];
    }
    let choices = flag.get_possible_values();
    let names: Vec<&str> = choices.iter().map(|choice| choice.get_name()).collect();
    vec![format!("invalid value {value:?}: must be {}", names.join(" or "))]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::command_line::with_options;

    fn values_in(file: &[u8]) -> Vec<String> {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, file).unwrap();
        let file = read(&path, &with_options(Command::new("test"))).unwrap();
        file.values.into_iter().flat_map(|(_, values)| values).collect()
    }

    #[test]
    fn text_stays_as_written_and_switches_and_numbers_follow_yaml() {
        for (yaml, expected) in [
            ("claim-namespaces: no", &["no"][..]),
            ("claim-namespaces: [no, 010]", &["no", "010"]),
            ("# größer\r\nexclude-labels: 1.10 # a comment\r\n", &["1.10"]),
            ("{as-group: On, context: 0x1f, namespace: 1e3}", &["On", "0x1f", "1e3"]),
            ("instance: &name off\nclaim-namespaces: *name", &["off", "off"]),
            ("topology: yes\nprobes: Off", &["true", "false"]),
            ("kube-api-burst: 0x10\ncoalesce-period: 0", &["16", "0"]),
            ("instance:\nv: 2", &["2"]),
        ] {
            assert_eq!(values_in(yaml.as_bytes()), expected, "{yaml}");
            let with_mark = format!("\u{feff}{yaml}");
            assert_eq!(values_in(with_mark.as_bytes()), expected, "{yaml} after a BOM");
            let utf16: Vec<u8> = with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(values_in(&utf16), expected, "{yaml} in UTF-16");
        }
    }
}

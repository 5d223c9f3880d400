//! `--config`: the options as YAML. The flags are its schema, so the two cannot drift apart.

mod limits;
mod shape;

use super::{syntax::PairKind, values};
use crate::core::mirror::Ranges;
use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, parser::ValueSource};
use ipnet::IpNet;
use limits::MAX_FILE;
use serde_saphyr::Spanned;
use shape::{Document, NAMESPACE_POLICIES, Policy, Text};
use std::{collections::BTreeMap, error::Error, fs::File, io::Read, path::Path};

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

    pub fn apply_as_defaults(&self, command: Command, given: &ArgMatches) -> Command {
        let unset = self
            .values
            .iter()
            .filter(|(id, _)| given.value_source(id) != Some(ValueSource::CommandLine));
        // A list's items are whole values, commas included.
        unset.fold(command, |command, (id, values)| {
            command.mut_arg(id, |flag| flag.value_delimiter(None).default_values(values))
        })
    }
}

pub fn read(path: &Path, command: &Command) -> Result<ConfigFile> {
    let name = path.display();
    let mut bytes: Vec<u8> = Vec::new();
    let opened = File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
    opened.with_context(|| format!("cannot read the config file {name}"))?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE,
        "the config file {name} is larger than 4 MiB"
    );

    let documents: Result<Vec<Document>, _> =
        serde_saphyr::read_with_options(&mut bytes.as_slice(), limits::options()).collect();
    let mut documents =
        documents.map_err(|error| anyhow!("{name}: {}{}", limits::describe(&error), pasting_hint(&bytes)))?;
    ensure!(
        documents.len() <= 1,
        "{name} has {} YAML documents, and a config file has one",
        documents.len()
    );

    let mut checker = Checker {
        command,
        file: ConfigFile::default(),
        problems: Vec::new(),
    };
    let Document { options, policies } = documents.pop().unwrap_or_default();
    options
        .into_iter()
        .for_each(|(key, values)| checker.option(&key, values));
    policies
        .into_iter()
        .for_each(|(namespace, policy)| checker.policy(namespace, policy));
    checker.problems.sort();
    let problems: Vec<String> = checker
        .problems
        .iter()
        .map(|(line, problem)| format!("{name}, line {line}: {problem}"))
        .collect();
    ensure!(
        problems.is_empty(),
        "{}{}",
        problems.join("\n       "),
        pasting_hint(&bytes)
    );
    Ok(checker.file)
}

/// What copying from a web page leaves behind, and the parser's errors do not name.
fn pasting_hint(file: &[u8]) -> String {
    let hint = |(line, number): (&str, usize)| match line.trim_start_matches(' ') {
        text if text.starts_with("```") => Some(format!("; line {number} is a Markdown fence, so remove it")),
        text if text.split('#').next()?.contains('\u{a0}') => Some(format!(
            "; line {number} has a non-breaking space, so replace it by a plain one"
        )),
        _ => None,
    };
    String::from_utf8_lossy(file)
        .lines()
        .zip(1..)
        .find_map(hint)
        .unwrap_or_default()
}

struct Checker<'a> {
    command: &'a Command,
    file: ConfigFile,
    problems: Vec<(u64, String)>,
}

impl Checker<'_> {
    fn complain(&mut self, about: &Text, problem: String) {
        self.problems.push((about.referenced.line(), problem));
    }

    fn option(&mut self, key: &Text, given: shape::Values) {
        let mut flags = self.command.get_arguments().filter(|flag| flag.get_id() != "config");
        let Some(flag) = flags.find(|flag| flag.get_long() == Some(&key.value)) else {
            return self.complain(
                key,
                format!("unknown key {:?}; the keys are the flags' long names", key.value),
            );
        };
        let values: Vec<Text> = match (given, flag.get_value_delimiter()) {
            (shape::Values::Absent, _) => return,
            (shape::Values::One(text), None) => vec![text],
            (given, Some(_)) => given.into_list(),
            (shape::Values::Many(items), None) if matches!(flag.get_action(), ArgAction::Append) => items,
            (_, None) => return self.complain(key, format!("{} takes one value", key.value)),
        };
        for text in &values {
            for problem in value_problems(flag, &key.value, &text.value) {
                self.complain(text, format!("{}: {problem}", key.value));
            }
        }
        self.file.values.push((
            flag.get_id().to_string(),
            values.into_iter().map(|text| text.value).collect(),
        ));
    }

    fn policy(&mut self, namespace: Text, policy: Policy) {
        if let Err(problem) = values::namespace(&namespace.value) {
            self.complain(
                &namespace,
                format!("{NAMESPACE_POLICIES}: the namespace {:?} {problem}", namespace.value),
            );
        }
        let mut parse = |given: shape::Values| -> Vec<IpNet> {
            let mut one = |text: Spanned<String>| {
                let complain =
                    |problem: &str| self.complain(&text, format!("{NAMESPACE_POLICIES}: {:?} {problem}", text.value));
                values::cidr(&text.value).map_err(complain).ok()
            };
            given.into_list().into_iter().filter_map(&mut one).collect()
        };
        let ranges = Ranges {
            allow: parse(policy.allow_cidr),
            deny: parse(policy.deny_cidr),
        };
        self.file.namespace_policies.insert(namespace.value, ranges);
    }
}

fn value_problems(flag: &Arg, key: &str, value: &str) -> Vec<String> {
    if let Some(kind) = PairKind::ALL
        .into_iter()
        .find(|kind| kind.flag() == key && !value.is_empty())
    {
        return kind.problems(value);
    }
    let alone = Command::new("config")
        .no_binary_name(true)
        .arg(flag.clone().value_delimiter(None));
    let Err(error) = alone.try_get_matches_from([format!("--{key}={value}")]) else {
        return Vec::new();
    };
    let choices: Vec<String> = flag
        .get_possible_values()
        .iter()
        .map(|choice| choice.get_name().into())
        .collect();
    let problem = error
        .source()
        .map_or_else(|| format!("must be {}", choices.join(" or ")), ToString::to_string);
    vec![format!("invalid value {value:?}: {problem}")]
}

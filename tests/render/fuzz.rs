//! Mutates the fixtures. `RENDER_FUZZ_CASES` makes the run longer, and `RENDER_FUZZ_SEED` another one.

use crate::run::*;
use fastrand::Rng;
use serde_json::Value;

const FRAGMENTS: [&str; 30] = [
    "\n", "\r", "\t", " ", "---\n", "...\n", "- ", ": ", "? ", "#", "{", "}", "[", "]", ",", "\"", "'", "\\",
    "&ports ", "*ports", "<<: ", "!!str ", "|\n", "%", "~", "no", "010", "\u{feff}", "\u{2028}", "🐘",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    let start = random.usize(..=bytes.len());
    let end = bytes.len().min(start + random.usize(..12));
    let mut lines: Vec<Vec<u8>> = bytes.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    lines.push(Vec::new());
    let (line, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
    match random.u8(..7) {
        0 => drop(bytes.drain(start..end)),
        1 => bytes.insert(start, random.u8(..)),
        2 | 3 => drop(bytes.splice(start..start, FRAGMENTS[random.usize(..FRAGMENTS.len())].bytes())),
        change => {
            match change {
                4 => lines.swap(line, other),
                5 => lines.insert(line, lines[other].clone()),
                _ => drop(lines.remove(line)),
            }
            *bytes = lines.concat();
        }
    }
}

#[test]
fn any_input_is_rendered_or_refused_cleanly() {
    let mut random = Rng::with_seed(setting("RENDER_FUZZ_SEED", 1));
    let (mut rendered, mut refused) = (0, 0);
    for case in 0..setting("RENDER_FUZZ_CASES", 200) {
        let mut input: Vec<u8> = [CHART, CHART_JSON, LIVE][random.usize(..3)].into();
        (0..random.u8(1..4)).for_each(|_| mutate(&mut input, &mut random));
        let flags: &[&str] = if random.bool() { &["--standalone"] } else { &[] };
        let outcome = render(&input, flags);
        let context = format!("case {case}: {outcome:?} for {:?}", String::from_utf8_lossy(&input));
        if outcome.code == Some(0) {
            let list: Value = serde_json::from_str(&render(&input, &[flags, &["-o", "json"]].concat()).stdout).unwrap();
            let documents: Vec<Value> = serde_saphyr::from_multiple(&outcome.stdout).expect(&context);
            assert_eq!(list["items"], Value::from(documents), "{context}");
            rendered += 1;
        } else {
            assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(2), ""), "{context}");
            assert!(
                outcome.stderr.starts_with("error: ") && outcome.stderr.contains("stdin"),
                "{context}"
            );
            refused += 1;
        }
    }
    println!("{rendered} rendered, {refused} refused");
    assert!(rendered > 0 && refused > 0);
}

/// Whatever `migrate` converts, `render --standalone` finds no Endpoints in afterwards. The rest is untouched.
#[test]
fn any_file_is_migrated_or_left_whole() {
    let mut random = Rng::with_seed(setting("RENDER_FUZZ_SEED", 1));
    let (mut converted, mut left) = (0, 0);
    let ports = "ports: [{port: 80}]";
    let pair = service("name: db", ports) + &endpoints("name: db", ONE_ADDRESS);
    for case in 0..setting("RENDER_FUZZ_CASES", 200) {
        let mut input: Vec<u8> = [CHART, CHART_JSON, LIVE, &pair][random.usize(..4)].into();
        (0..random.u8(1..3)).for_each(|_| mutate(&mut input, &mut random));
        let repository = Repository::of(&[("a.yaml", &input)]);
        let outcome = repository.migrate(&[["--to=slices", "--to=annotations"][random.usize(..2)]]);
        let context = format!("case {case}: {outcome:?} for {:?}", String::from_utf8_lossy(&input));
        assert!(matches!(outcome.code, Some(0..=2)), "{context}");
        assert_eq!(
            repository.bytes("a.yaml") == input,
            outcome.stdout.is_empty(),
            "{context}"
        );
        if outcome.code == Some(0) && !outcome.stdout.is_empty() {
            assert_eq!(
                repository.run(&["render", "--standalone", "-f", "."]).printed(),
                "",
                "{context}"
            );
            converted += 1;
        } else {
            left += 1;
        }
    }
    assert!(converted > 0 && left > 0);
}

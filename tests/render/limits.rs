//! Input past the stated limits is refused.

use crate::run::*;

const OTHER_KIND: &str = "apiVersion: v1\nkind: ConfigMap\n";

/// Each anchor holds `copies` aliases of the one before.
fn chain_of_aliases(length: usize, copies: usize) -> String {
    let link = |index: usize| format!("a{index}: &a{index} [{}]\n", format!("*a{},", index - 1).repeat(copies));
    format!("{OTHER_KIND}a0: &a0 []\n{}", (1..=length).map(link).collect::<String>())
}

#[test]
fn size() {
    render(vec![b'\n'; (32 << 20) + 1], &[]).assert_refused("stdin: the input is larger than 32 MiB");
}

#[test]
fn nesting() {
    let nested = |depth: usize| format!("{OTHER_KIND}data: {}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert_eq!(render(nested(100), &[]).printed(), "");
    for input in [
        nested(101),
        nested(100_000),
        "- ".repeat(100_000),
        "[".repeat(100_000),
        chain_of_aliases(200, 1),
    ] {
        render(input, &[]).assert_refused("nested more than 100 levels deep");
    }
}

#[test]
fn aliases() {
    assert_eq!(render(chain_of_aliases(5, 10), &[]).printed(), "");
    let long_text = format!("{OTHER_KIND}a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100));
    for input in [
        chain_of_aliases(30, 10),
        long_text,
        (chain_of_aliases(5, 10) + "---\n").repeat(20),
    ] {
        render(input, &[]).assert_refused("the aliases expand to more than 8 MiB");
    }
}

//! Which addresses of one IP family are ready. That follows from their verdicts, the Service's options and
//! what is ready now, and from nothing else.

use std::time::Instant;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReadinessOptions {
    pub role: Option<Role>,
    pub drops_when_all_fail: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Primary,
    Replica,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Replica => "replica",
        }
    }
}

impl ReadinessOptions {
    /// Whether an address has to pass a probe before it can be ready.
    pub fn needs_pass(self) -> bool {
        self.drops_when_all_fail || self.role.is_some()
    }

    /// Whether a failing address may stay ready for want of a better one.
    fn tolerates_failure(self, is_unreachable: bool) -> bool {
        !self.drops_when_all_fail && (self.role.is_none() || is_unreachable)
    }
}

/// A lower tier is preferred. Backups come after all others, and SRV priorities order the addresses within each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    pub is_backup: bool,
    pub rank: usize,
}

/// What this leader's verdict says of an address, or else what the slices do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It has never passed.
    Pending,
    /// It is not probed, or was serving before this leader's probes began and has no verdict yet.
    Presumed,
    Passing {
        since: Instant,
    },
    Failing {
        is_unreachable: bool,
        is_confirmed: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub standing: Standing,
    pub tier: Tier,
    pub is_ready_now: bool,
}

impl Candidate {
    fn passes(&self) -> bool {
        matches!(self.standing, Standing::Passing { .. })
    }
}

/// Returns the indices of the candidates that are to be ready.
pub fn ready(candidates: &[Candidate], options: ReadinessOptions) -> Vec<usize> {
    let select = |is_chosen: &dyn Fn(&Candidate) -> bool| -> Vec<usize> {
        (0..candidates.len())
            .filter(|&index| is_chosen(&candidates[index]))
            .collect()
    };
    let one_passes = candidates.iter().any(Candidate::passes);

    let mut chosen = select(&|candidate| match candidate.standing {
        Standing::Passing { .. } | Standing::Presumed => true,
        // What has never passed gives way as soon as another passes.
        Standing::Pending => candidate.is_ready_now && !options.needs_pass() && !one_passes,
        // If our own network fails, the addresses fail one after another, and each would look like the only one.
        Standing::Failing {
            is_unreachable,
            is_confirmed,
        } => candidate.is_ready_now && options.tolerates_failure(is_unreachable) && !(is_confirmed && one_passes),
    });
    if chosen.is_empty() && !options.needs_pass() {
        chosen = select(&|candidate| candidate.standing == Standing::Pending);
    }
    if chosen.is_empty() && !options.needs_pass() {
        chosen = select(&|_| true);
    }

    // The present primary stays, even if it is a backup, because it has the latest writes.
    let is_primary_role = options.role == Some(Role::Primary);
    if is_primary_role && chosen.iter().any(|&index| candidates[index].is_ready_now) {
        chosen.retain(|&index| candidates[index].is_ready_now);
    }
    let best_tier = chosen.iter().map(|&index| candidates[index].tier).min();
    chosen.retain(|&index| Some(candidates[index].tier) == best_tier);
    if is_primary_role {
        keep_one(&mut chosen, candidates);
    }
    chosen
}

/// Of several that pass, the one that has done so for longest is most likely the former primary.
fn keep_one(chosen: &mut Vec<usize>, candidates: &[Candidate]) {
    let passing = chosen.iter().filter_map(|&index| match candidates[index].standing {
        Standing::Passing { since } => Some((since, index)),
        _ => None,
    });
    // Several can be ready when the role is first set. Until one of them passes, any choice could be the wrong one.
    let is_undecided = chosen
        .iter()
        .any(|&index| candidates[index].standing == Standing::Presumed);
    if let Some((_, index)) = passing.min() {
        *chosen = vec![index];
    } else if !is_undecided {
        chosen.truncate(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    /// Each word is an address. `+` passes and `+old` has for longer, `?` is pending, and `=` is presumed.
    /// `-` answers with a failure and `~` is unreachable, with `new` if no other has passed since.
    /// `*` is ready now, and `b` is a backup.
    fn ready_of(addresses: &str, options: &str) -> String {
        let now = Instant::now();
        let candidate = |word: &str| Candidate {
            standing: match word.chars().next().unwrap() {
                '+' if word.contains("old") => Standing::Passing { since: now },
                '+' => Standing::Passing {
                    since: now + Duration::from_secs(1),
                },
                '?' => Standing::Pending,
                '=' => Standing::Presumed,
                mark => Standing::Failing {
                    is_unreachable: mark == '~',
                    is_confirmed: !word.contains("new"),
                },
            },
            tier: Tier {
                is_backup: word.contains('b'),
                rank: 0,
            },
            is_ready_now: word.contains('*'),
        };
        let options = ReadinessOptions {
            role: [Role::Primary, Role::Replica]
                .into_iter()
                .find(|it| options.contains(it.as_str())),
            drops_when_all_fail: options.contains("drop"),
        };
        let candidates = Vec::from_iter(addresses.split(' ').map(candidate));
        let chosen = ready(&candidates, options);
        String::from_iter((0..candidates.len()).map(|index| if chosen.contains(&index) { 'R' } else { '.' }))
    }

    #[test]
    fn the_table_of_cases() {
        for (case, addresses, options, expected) in [
            ("a failing address goes", "+* -*", "", "R."),
            ("a recovered one returns", "+* +", "", "RR"),
            ("a new one waits", "+* ?", "", "R."),
            ("it also waits beside one without a verdict", "=* ?", "", "R."),
            ("a new Service has nothing better", "? ?", "", "RR"),
            ("what never passed gives way", "+* ?*", "", "R."),
            ("but not to one that fails", "-new* ?*", "", "RR"),
            ("a takeover drops nothing", "+* =*", "", "RR"),
            ("our network may be failing", "+* ~new*", "", "RR"),
            ("all fail, so the last ready stay", "-* - ?", "", "R.."),
            ("the last ready one was removed", "- -", "", "RR"),
            ("then an untried one is the better bet", "- ?", "", ".R"),
            ("drop: not before a pass", "? ?*", "drop", ".."),
            ("drop: all fail", "-* ~new*", "drop", ".."),
            ("drop: a takeover drops nothing", "=* -", "drop", "R."),
            ("a backup stands by", "+* +b", "", "R."),
            ("it takes over", "-* +b", "", ".R"),
            ("but not for a fault of ours", "~new* +b", "", "R."),
            ("it gives back", "+ +b*", "", "R."),
            ("but not to one that never passed", "? +b*", "", ".R"),
            ("failing open comes after it", "- -b*", "", ".R"),
            ("and otherwise prefers the others", "- -b", "", "R."),
            ("without probes, it waits for the others to go", "=* =b", "", "R."),
            ("a role: not before a pass", "? ?", "replica", ".."),
            ("a role: an answer is believed", "-new* -", "replica", ".."),
            ("a role: silence is not", "~* ~* ~", "replica", "RR."),
            ("a role with drop", "~*", "primary drop", "."),
            ("a switchover", "-new* +", "primary", ".R"),
            ("a failover", "~* +", "primary", ".R"),
            ("two pass, so the present one stays", "+old +*", "primary", ".R"),
            ("even if it is a backup", "+ +b*", "primary", ".R"),
            ("also across a takeover", "+ =*", "primary", ".R"),
            ("two pass, and the slice is gone", "+ +old", "primary", ".R"),
            ("the role is new", "=* =* =*", "primary", "RRR"),
            ("and then one passes", "=* +* =*", "primary", ".R."),
            ("or none can be reached", "~new* ~new*", "primary", "R."),
        ] {
            assert_eq!(ready_of(addresses, options), expected, "{case}");
        }
    }
}

//! The rules of mirroring, as pure functions: which slices a Service should have, and the writes
//! that get it there. The controller, `explain`, `diff` and `render` all come here.

mod coverage;
mod desired;
mod eligibility;
mod grouping;
mod metadata;
mod naming;
mod packing;
mod plan;
mod policy;
mod rules;
#[cfg(test)]
pub mod samples;
#[cfg(test)]
pub mod tests;
mod topology;
mod verdict;
mod warning;
mod write;

pub use coverage::Coverage;
use desired::Input;
pub use desired::{Desired, Group, SkipReason};
pub use eligibility::{Exclusion, opt_out};
pub use metadata::ANNOTATIONS_LIMIT;
pub use policy::{AddressPolicy, Ranges};
pub use rules::Rules;
pub use topology::{Lookups, ZoneRange};
pub use verdict::{Facts, Verdict};
pub use warning::{Reason, Warning};
pub use write::{Churn, Write};

//! The rules of mirroring, as pure functions: which slices a Service should have, and the writes
//! that get it there. The controller, `explain`, `diff` and `render` all come here.

mod availability;
mod backends;
mod coverage;
mod decision;
mod desired;
mod eligibility;
mod groups;
mod lookups;
mod metadata;
mod naming;
mod packing;
mod plan;
mod policy;
mod port_sets;
mod rules;
#[cfg(test)]
pub mod samples;
mod switchover;
#[cfg(test)]
pub mod tests;
mod topology;
mod warning;
mod write;

use availability::Availability;
pub use backends::{BackendRecord, BackendReport, declaration, ignored_annotations};
pub use coverage::Coverage;
pub use decision::{Decision, Facts};
pub use desired::Desired;
use desired::Input;
pub use eligibility::{Exclusion, eligible, opt_out};
pub use groups::{Group, SkipReason};
pub use lookups::Lookups;
pub use metadata::ANNOTATIONS_LIMIT;
pub use policy::{AddressPolicy, NamespacePolicy, PortRange, Ranges};
pub use rules::Rules;
pub use switchover::Switchover;
pub use topology::ZoneRange;
pub use warning::{Reason, Warning};
pub use write::{Churn, Write};

//! What a database says that it is, and whether that suits the Service's role.

use crate::{
    backends::failed::Failed,
    core::model::{ProbeResult, Role},
};

/// Each has the words for a Service that wants the other.
pub enum ReportedRole {
    Primary(&'static str),
    Replica(&'static str),
}

impl ReportedRole {
    pub fn judge(self, role: Role) -> Result<ProbeResult, Failed> {
        match (self, role) {
            (Self::Primary(_), Role::Primary) | (Self::Replica(_), Role::Replica | Role::PreferReplica) => {
                Ok(ProbeResult::Pass)
            }
            (Self::Primary(_), Role::PreferReplica) => Ok(ProbeResult::PassAsFallback),
            (Self::Primary(cause), Role::Replica) | (Self::Replica(cause), Role::Primary) => {
                Err(Failed::Answered(cause.into()))
            }
        }
    }
}

//! What must be read from the API server again before a plan may be carried out, and why.

use super::Request;
use crate::core::model::Key;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reread {
    /// The Service and its Endpoints.
    Inputs,
    Slices,
}

impl Reread {
    pub fn requests(self, key: &Key) -> Vec<Request> {
        match self {
            // A slice without a service-name label has no Service to read.
            Self::Inputs if key.name().is_empty() => Vec::new(),
            Self::Inputs => vec![Request::GetService, Request::GetEndpoints],
            Self::Slices => vec![Request::ListSlices],
        }
    }
}

/// How far the cache can be trusted for one Service.
#[derive(Default)]
pub struct Knowledge {
    pub lacks_endpoints: bool,
    pub inputs_are_live: bool,
    /// The watch is live, and began with a list that has the former leader's last writes.
    pub slices_are_trusted: bool,
    pub last_write_is_unknown: bool,
    /// The input has changed since this leader last left the slices as they should be.
    pub follows_own_work: bool,
    /// The watches began before this replica led, and it has neither read nor written for this Service since.
    pub may_lag_former_leader: bool,
    /// The claim or the source of the addresses has changed, which both objects decide together.
    pub source_has_changed: bool,
    /// The cache holds an object that the last read did not find.
    pub contradicts_last_read: bool,
}

/// What the plan would do.
#[derive(Default)]
pub struct Stakes {
    pub writes: bool,
    /// Or empties a slice.
    pub deletes: bool,
    /// It has the built-in stand back.
    pub labels: bool,
    /// It writes to a Service that has slices.
    pub revises: bool,
    /// It revises slices, or makes them from declared addresses, which Endpoints would override.
    pub rests_on_source: bool,
    /// It takes a wanted route out of a slice, as the route is also in one that it has not written yet.
    pub counts_on_unwritten_slice: bool,
}

/// The usual change, an edit of Endpoints that this leader has mirrored before, needs none.
pub fn rereads(known: &Knowledge, plan: &Stakes) -> impl Iterator<Item = Reread> + use<> {
    let reasons: [(Reread, bool); 12] = [
        // The Endpoints were not kept while the Service had a selector.
        (Reread::Inputs, known.lacks_endpoints),
        // A write timed out, so it may or may not have been applied.
        (Reread::Slices, known.last_write_is_unknown),
        // The watches lag apart, so a Service can look gone or unwanted when it is not. A wrong delete is an outage.
        (Reread::Inputs, plan.deletes),
        // Slices that someone else wrote may stem from input that we have not seen yet.
        (Reread::Inputs, plan.revises && !known.follows_own_work),
        (Reread::Inputs, plan.revises && known.may_lag_former_leader),
        // One watch may have told of a step of a migration, and the other not yet of the step before it.
        (Reread::Inputs, plan.rests_on_source && known.source_has_changed),
        // NotFound has no version, so a watch that lags can bring back what a read found gone.
        (Reread::Inputs, plan.writes && known.contradicts_last_read),
        // Changes go unseen while a watch is down.
        (Reread::Inputs, plan.writes && !known.inputs_are_live),
        (Reread::Slices, plan.writes && !known.slices_are_trusted),
        // Preconditions vouch only for the slices that are written.
        (Reread::Slices, plan.counts_on_unwritten_slice),
        // The labels outlast the Service's claim, and leave our slices as the only ones.
        (Reread::Inputs, plan.labels),
        (Reread::Slices, plan.labels),
    ];
    reasons
        .into_iter()
        .filter_map(|(reread, applies)| applies.then_some(reread))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_update_reads_nothing_and_a_delete_reads_the_inputs() {
        let known = Knowledge {
            inputs_are_live: true,
            slices_are_trusted: true,
            follows_own_work: true,
            ..Knowledge::default()
        };
        let update = Stakes {
            writes: true,
            revises: true,
            ..Stakes::default()
        };
        assert_eq!(Vec::from_iter(rereads(&known, &update)), []);
        assert_eq!(
            Vec::from_iter(rereads(
                &known,
                &Stakes {
                    deletes: true,
                    ..update
                }
            )),
            [Reread::Inputs]
        );
    }

    #[test]
    fn a_takeover_that_writes_nothing_reads_nothing() {
        assert_eq!(rereads(&Knowledge::default(), &Stakes::default()).count(), 0);
    }
}

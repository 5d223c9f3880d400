//! Two orders of events that a storm hardly ever produces. In each, a watch reports an object that the leader
//! already knows to be deleted.

use super::{LEADER, Schedule, convergence::INPUTS};
use crate::core::{engine::simulation::server::Resource, model::Key};

impl Schedule {
    pub(super) fn deliver_old_news(&mut self) {
        let key = self.keys[0].clone();
        self.report_a_deleted_slice(&key);
        self.report_deleted_endpoints(&key);
    }

    /// The slice fits the Service that has come back, so a leader that believed in it would write nothing.
    fn report_a_deleted_slice(&mut self, key: &Key) {
        let service = self.server.services.get(key).cloned();
        self.edit(key, |user| user.rewrite_endpoints());
        self.converge(&INPUTS);
        self.edit(key, |user| user.set_service(None));
        self.converge(&INPUTS);
        self.edit(key, |user| user.set_service(service));
        self.replicas[LEADER].advance_feed(Resource::Slices, &self.server, self.now);
        self.calm();
    }

    /// The damaged slice makes the leader read the Endpoints, and find them gone before its watch does.
    fn report_deleted_endpoints(&mut self, key: &Key) {
        self.edit(key, |user| user.rewrite_endpoints());
        self.edit(key, |user| user.set_endpoints(None));
        self.change_slices(key, |user| user.tamper(key));
        self.work_off(&[Resource::Slices]);
        self.replicas[LEADER].advance_feed(Resource::Endpoints, &self.server, self.now);
        self.work_off(&[Resource::Slices]);
        self.calm();
    }
}

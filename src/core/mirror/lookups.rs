use crate::core::model::{Health, Key, Query, Resolution, Target};

/// What the rules know of the world beyond a Service's own objects. By default that is nothing.
pub trait Lookups {
    fn zone_of(&self, _node_name: &str) -> Option<&str> {
        None
    }

    fn resolution(&self, _query: &Query) -> Option<&Resolution> {
        None
    }

    fn health(&self, _service: &Key, _target: &Target) -> Option<&Health> {
        None
    }
}

impl Lookups for () {}

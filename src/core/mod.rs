//! Everything that decides. No I/O, no clock, no kube and no tokio: the time and the outside world are passed in.

pub mod audit;
pub mod cache;
pub mod engine;
pub mod handover;
pub mod health;
pub mod mirror;
pub mod model;
pub mod queue;

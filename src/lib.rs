//! A standalone replacement for Kubernetes' EndpointSlice mirroring controller.
//!
//! The product is the `endpointslice-mirror` program. This library exposes only its entry point.

mod cli;
mod cluster;
mod controller;
mod engine;
mod mirror;
mod model;
mod queue;
mod server;
mod state;
mod telemetry;

pub use cli::run;

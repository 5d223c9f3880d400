//! A standalone replacement for Kubernetes' EndpointSlice mirroring controller.
//!
//! The product is the `endpointslice-mirror` program. This library exposes only its entry point.

mod admin;
mod api;
mod backends;
mod commands;
mod config;
mod core;
mod election;
mod run;
mod telemetry;

pub use commands::run;

//! Replaces the Endpoints in a repository, and leaves every other byte as it is.
//!
//! `plan` decides what becomes of each name, `edit` and `splice` turn that into text, and `files` shows and writes it.

mod annotation;
pub mod edit;
pub mod files;
mod kustomize;
pub mod plan;
mod splice;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Target {
    /// EndpointSlices, which need no controller
    Slices,
    /// Declared addresses on the Service, which need --declared-addresses
    Annotations,
}

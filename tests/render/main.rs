//! `render`, `migrate` and `check` on files, run as a user runs them. No cluster is needed.

mod check;
mod declared;
mod forms;
mod fuzz;
mod kubectl;
mod kustomize;
mod limits;
mod migrate_edits;
mod migrate_refusals;
mod migrate_repository;
mod migrate_writes;
mod refusals;
mod run;
mod slices;
mod standalone;

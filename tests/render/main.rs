//! `render` and `migrate`, run as a user runs them. No cluster is needed.

mod declared;
mod forms;
mod fuzz;
mod kubectl;
mod limits;
mod migrate_edits;
mod migrate_refusals;
mod refusals;
mod run;
mod slices;
mod standalone;

//! `render`, run as a user runs it. No cluster is needed.

mod forms;
mod fuzz;
mod limits;
mod refusals;
mod run;
mod slices;
mod standalone;

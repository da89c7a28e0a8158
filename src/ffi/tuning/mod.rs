//! The tuner.

mod command;
mod space;
mod tuner;

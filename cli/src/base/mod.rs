//! What any part of the program may need: errors, logging, signals, and safe ways to write text.

pub mod destination;
pub mod error;
pub mod fault;
pub mod fault_log;
pub mod http;
pub mod interrupt;
pub mod log;
pub mod parallel;
pub mod phrases;
pub mod position;
pub mod printable;
pub mod program;
pub mod quote;
pub mod text;

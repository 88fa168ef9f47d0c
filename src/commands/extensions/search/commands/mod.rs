//! The FT commands.

mod aggregate;
mod config;
mod define;
mod gather;
mod info;
mod ranking;
mod replies;
mod search;
mod unbuilt;

use crate::commands::Command;

pub const TABLES: &[&[Command]] = &[
    define::COMMANDS,
    search::COMMANDS,
    aggregate::COMMANDS,
    info::COMMANDS,
    config::COMMANDS,
    unbuilt::COMMANDS,
];

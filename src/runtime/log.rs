//! Where the log goes: to standard output or a file, and perhaps to syslog.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use super::StartError;
use crate::config::Process;
use crate::engine::Engine;

/// Once it is given the engine, the log follows `loglevel` as that changes.
pub type LevelSource = Arc<OnceLock<Arc<Engine>>>;

pub fn start(settings: &Process) -> Result<LevelSource, StartError> {
    if let Some(path) = &settings.logfile {
        open(path).map_err(|error| StartError::Log(path.clone(), error))?;
    }
    let syslog = settings
        .syslog_enabled
        .then(UnixDatagram::unbound)
        .transpose()?;
    if let Some(socket) = &syslog {
        socket.set_nonblocking(true)?;
    }
    let source = LevelSource::default();
    let engine = Arc::clone(&source);
    let first_level = settings.loglevel;
    let chosen_level = dynamic_filter_fn(move |event, _| {
        let current = engine.get().map(|engine| engine.server.config.current());
        *event.level() <= current.map_or(first_level, |config| config.process.loglevel)
    });
    let own_messages = Targets::new()
        .with_target("shardine", Level::TRACE)
        .with_default(Level::ERROR);
    let settings = settings.clone();
    tracing_subscriber::fmt()
        // Reporting a lost log line would panic if standard error is closed too.
        .log_internal_errors(false)
        .with_target(false)
        .with_ansi(false)
        .with_max_level(Level::TRACE)
        .with_writer(LogOutputs { settings, syslog })
        .finish()
        .with(chosen_level)
        .with(own_messages)
        .init();
    Ok(source)
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

struct LogOutputs {
    settings: Process,
    syslog: Option<UnixDatagram>,
}

impl<'a> MakeWriter<'a> for LogOutputs {
    type Writer = LineWriter<'a>;

    fn make_writer(&'a self) -> LineWriter<'a> {
        LineWriter(self, Level::INFO)
    }

    fn make_writer_for(&'a self, event: &Metadata) -> LineWriter<'a> {
        LineWriter(self, *event.level())
    }
}

struct LineWriter<'a>(&'a LogOutputs, Level);

impl LineWriter<'_> {
    /// Formats a line for syslog. The time and the level are cut off, because syslog has its own.
    fn for_syslog(&self, line: &[u8]) -> String {
        let settings = &self.0.settings;
        let level = self.1;
        let severity = match level {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 5,
            Level::DEBUG => 6,
            Level::TRACE => 7,
        };
        let line = String::from_utf8_lossy(line);
        let (_, message) = line.split_once(level.as_str()).unwrap_or(("", &line));
        format!(
            "<{}>{}[{}]: {}",
            settings.syslog_facility * 8 + severity,
            String::from_utf8_lossy(&settings.syslog_ident),
            std::process::id(),
            message.trim()
        )
    }
}

impl Write for LineWriter<'_> {
    /// The file is opened for each line, so that it can be rotated by a rename.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let LogOutputs { settings, syslog } = self.0;
        if let (Some(socket), Some(path)) = (syslog, &settings.syslog_socket) {
            // As with the C library's syslog, a line is lost if nothing takes it.
            _ = socket.send_to(self.for_syslog(line).as_bytes(), path);
        }
        match &settings.logfile {
            Some(path) => open(path)?.write_all(line)?,
            None => io::stdout().write_all(line)?,
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

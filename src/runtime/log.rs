//! Writes the log's lines: to standard output or a file, and perhaps to syslog.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use jiff::Zoned;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, dynamic_filter_fn};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use super::StartError;
use crate::config::{Config, LogFormat, TimeFormat};
use crate::engine::Engine;

/// Once it is given the engine, the log follows the configuration as that changes.
pub struct ConfigSource {
    first: Arc<Config>,
    pub engine: OnceLock<Arc<Engine>>,
}

impl ConfigSource {
    fn current(&self) -> Arc<Config> {
        let live = self.engine.get().map(|it| it.server.config.current());
        live.unwrap_or_else(|| Arc::clone(&self.first))
    }
}

pub fn start(config: &Config) -> Result<Arc<ConfigSource>, StartError> {
    let settings = &config.log;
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
    let source = Arc::new(ConfigSource {
        first: Arc::new(config.clone()),
        engine: OnceLock::new(),
    });
    let levels = Arc::clone(&source);
    let chosen_level =
        dynamic_filter_fn(move |event, _| *event.level() <= levels.current().log.loglevel);
    let own_messages = Targets::new()
        .with_target("shardine", Level::TRACE)
        .with_default(Level::ERROR);
    tracing_subscriber::fmt()
        // Reporting a lost log line would panic if standard error is closed too.
        .log_internal_errors(false)
        .without_time()
        .with_level(false)
        .with_target(false)
        .with_ansi(false)
        .with_max_level(Level::TRACE)
        .with_writer(LogOutputs {
            source: Arc::clone(&source),
            syslog,
        })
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
    source: Arc<ConfigSource>,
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

/// Takes one bare message, and writes it as a line.
struct LineWriter<'a>(&'a LogOutputs, Level);

impl Write for LineWriter<'_> {
    /// The file is opened for each line, so that it can be rotated by a rename.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Self(LogOutputs { source, syslog }, level) = *self;
        let config = source.current();
        let message = String::from_utf8_lossy(bytes);
        let message = message.trim();
        if let (Some(socket), Some(path)) = (syslog, &config.log.syslog_socket) {
            // As with the C library's syslog, a line is lost if nothing takes it.
            _ = socket.send_to(for_syslog(&config, level, message).as_bytes(), path);
        }
        let line = line(&config, level, message);
        match &config.log.logfile {
            // CONFIG SET may have changed the working directory since the start.
            Some(path) => open(&source.first.dir.join(path))?.write_all(line.as_bytes())?,
            None => io::stdout().write_all(line.as_bytes())?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn line(config: &Config, level: Level, message: &str) -> String {
    let pid = std::process::id();
    let now = Zoned::now();
    let time = match config.log.time_format {
        TimeFormat::Legacy => now.strftime("%d %b %Y %H:%M:%S%.3f").to_string(),
        TimeFormat::Iso8601 => now.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z").to_string(),
        TimeFormat::Milliseconds => now.timestamp().as_millisecond().to_string(),
    };
    let (role_letter, role) = match (&config.sentinel, &config.replication.primary) {
        (Some(_), _) => ('X', "sentinel"),
        (None, Some(_)) => ('S', "replica"),
        (None, None) => ('M', "primary"),
    };
    let (mark, level) = match level {
        Level::ERROR | Level::WARN => ('#', "warning"),
        Level::INFO => ('*', "notice"),
        Level::DEBUG => ('-', "verbose"),
        Level::TRACE => ('.', "debug"),
    };
    let quoted = serde_json::Value::from(message);
    let line = match config.log.format {
        LogFormat::Legacy => format!("{pid}:{role_letter} {time} {mark} {message}"),
        LogFormat::Logfmt => {
            format!(r#"pid={pid} role={role} timestamp="{time}" level={level} message={quoted}"#)
        }
        LogFormat::Json => format!(
            r#"{{"pid":{pid},"role":"{role}","timestamp":"{time}","level":"{level}","message":{quoted}}}"#
        ),
    };
    line + "\n"
}

/// There is no time in it, because syslog adds its own.
fn for_syslog(config: &Config, level: Level, message: &str) -> String {
    let severity = match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        Level::INFO => 5,
        Level::DEBUG => 6,
        Level::TRACE => 7,
    };
    format!(
        "<{}>{}[{}]: {message}",
        config.log.syslog_facility * 8 + severity,
        String::from_utf8_lossy(&config.log.syslog_ident),
        std::process::id(),
    )
}

//! The TLS port.

mod certificates;
mod handshakes;
mod settings;
mod traffic;
mod users;

use rustls::SupportedProtocolVersion;
use rustls::version::{TLS12, TLS13};

static VERSIONS: [&SupportedProtocolVersion; 2] = [&TLS12, &TLS13];

//! A server process on a free loopback port, with a directory of its own. It never outlives its
//! guard, nor the thread that started it, even when that thread's process is killed.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::{NamedTempFile, TempDir};

use super::binaries::{cannot_run, shardine_binary};
use super::{Client, poll};

const PORT_ATTEMPTS: usize = 5;

/// A free loopback port. A connection to it is left in TIME_WAIT, so for a minute the kernel gives the port to no
/// other test, while a server can still listen on it.
pub fn free_port() -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let _client = std::net::TcpStream::connect(listener.local_addr()?)?;
    drop(listener.accept()?);
    Ok(listener.local_addr()?.port())
}

type Preparation = Box<dyn Fn(&mut Command)>;

/// How to start a server.
///
/// `--port` is chosen here. `--dir`, `--bind 127.0.0.1` and `--save ""` are added unless the
/// arguments name them. The directory is a new one, unless [`Launch::dir`] gives it.
pub struct Launch {
    binary: PathBuf,
    file: Option<PathBuf>,
    args: Vec<String>,
    dir: Option<PathBuf>,
    preparation: Option<Preparation>,
    is_tls_only: bool,
    port: Option<u16>,
}

impl Launch {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self {
            binary: binary.into(),
            file: None,
            args: Vec::new(),
            dir: None,
            preparation: None,
            is_tls_only: false,
            port: None,
        }
    }

    pub fn shardine() -> Self {
        Self::new(shardine_binary())
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| arg.to_string()));
        self
    }

    /// A configuration file, which the arguments override.
    pub fn file(mut self, file: &Path) -> Self {
        self.file = Some(file.to_owned());
        self
    }

    /// Uses a directory that outlives the server, so that the next one finds its files.
    pub fn dir(mut self, dir: &Path) -> Self {
        self.dir = Some(dir.to_owned());
        self
    }

    /// Uses this port, to take the place of a server that has just ended.
    pub fn port(mut self, port: u16) -> Self {
        self.port = Some(port);
        self
    }

    /// Makes the chosen port the TLS port, and opens no plain one.
    pub fn tls_only(mut self) -> Self {
        self.is_tls_only = true;
        self
    }

    /// Adjusts the command before each attempt: its environment, say, or a seccomp filter.
    pub fn prepare(mut self, preparation: impl Fn(&mut Command) + 'static) -> Self {
        self.preparation = Some(Box::new(preparation));
        self
    }

    /// Starts the server and waits until it listens. An error quotes the server's log.
    pub fn start(&self) -> io::Result<Server> {
        let mut attempt = 1;
        loop {
            let mut server = self.spawn(self.port.map_or_else(free_port, Ok)?)?;
            let Err(problem) = server.wait_for_listener() else {
                return Ok(server);
            };
            let log = server.log();
            if !lost_the_port(&log) || attempt == PORT_ATTEMPTS {
                let binary = self.binary.display();
                return Err(io::Error::other(format!("{binary} {problem}:\n{log}")));
            }
            attempt += 1;
        }
    }

    /// Like [`Self::start`], but makes one attempt on a port that the caller knows to be free.
    pub fn start_on(&self, port: u16) -> io::Result<Server> {
        let mut server = self.spawn(port)?;
        match server.wait_for_listener() {
            Ok(()) => Ok(server),
            Err(problem) => Err(io::Error::other(format!("it {problem}:\n{}", server.log()))),
        }
    }

    /// Runs a server that should refuse to start, and returns its log. It may listen first.
    #[track_caller]
    pub fn refusal(&self) -> String {
        for _ in 0..PORT_ATTEMPTS {
            let server = free_port().and_then(|port| self.spawn(port));
            let mut server = server.expect("the binary should run");
            let status = server.wait_for_exit();
            assert_eq!(status.code(), Some(1), "it ended with {status}");
            if !lost_the_port(&server.log()) {
                return server.log();
            }
        }
        panic!("no port stayed free");
    }

    fn spawn(&self, port: u16) -> io::Result<Server> {
        let own_dir = TempDir::new()?;
        let dir = self.dir.as_deref().unwrap_or(own_dir.path()).to_owned();
        let log = NamedTempFile::new()?;
        let output = File::options().append(true).open(log.path())?;

        let mut command = Command::new(&self.binary);
        command.args(&self.file).args(["--port", &port.to_string()]);
        let defaults = [
            ("--dir", dir.as_os_str()),
            ("--bind", "127.0.0.1".as_ref()),
            ("--save", "".as_ref()),
        ];
        for (flag, value) in defaults {
            if !self.args.iter().any(|arg| arg == flag) {
                command.arg(flag).arg(value);
            }
        }
        command.args(&self.args).stdin(Stdio::null());
        if self.is_tls_only {
            command.args(["--port", "0", "--tls-port", &port.to_string()]);
        }
        command.stdout(output.try_clone()?).stderr(output);
        die_with_this_thread(&mut command);
        if let Some(preparation) = &self.preparation {
            preparation(&mut command);
        }

        let child = command.spawn();
        Ok(Server {
            child: child.map_err(|error| cannot_run(&self.binary, &error))?,
            port,
            dir,
            _own_dir: own_dir,
            log,
        })
    }
}

fn lost_the_port(log: &str) -> bool {
    log.contains("Address already in use") && !log.contains("listen on \"")
}

/// Has the kernel kill the command's process when the thread that spawns it ends.
pub fn die_with_this_thread(command: &mut Command) {
    let ask_for_signal = || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(())
    };
    // SAFETY: the closure makes one system call. It takes no lock and allocates nothing, so it may
    // run between fork and exec.
    unsafe { command.pre_exec(ask_for_signal) };
}

/// A running server, killed on drop. If the thread is panicking, its log is printed first.
pub struct Server {
    child: Child,
    port: u16,
    dir: PathBuf,
    _own_dir: TempDir,
    log: NamedTempFile,
}

impl Server {
    /// Starts shardine with extra arguments, and panics if it does not come up.
    #[track_caller]
    pub fn start(args: &[&str]) -> Self {
        match Launch::shardine().args(args).start() {
            Ok(server) => server,
            Err(error) => panic!("{error}"),
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.port).into()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A value from the process's status, such as `VmRSS`, in bytes.
    pub fn memory(&self, field: &str) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(field));
        let kilobytes = line.unwrap().split_whitespace().nth(1).unwrap();
        kilobytes.parse::<usize>().unwrap() << 10
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Everything that the server has written to its standard output and error.
    pub fn log(&self) -> String {
        let bytes = fs::read(self.log.path()).expect("the log lives as long as the server");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A new RESP2 connection.
    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address()).expect("the server should accept a connection")
    }

    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal)
            .expect("the server should be running");
    }

    /// Waits for the server to end by itself, as after SHUTDOWN.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        poll(|| self.exit_status()).expect("the server should exit")
    }

    /// `None` while the server runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the server is our child")
    }

    fn wait_for_listener(&mut self) -> Result<(), String> {
        let outcome = poll(|| match self.exit_status() {
            Some(status) => Some(Err(format!("ended at start ({status})"))),
            None => self.owns_listener().then_some(Ok(())),
        });
        outcome.unwrap_or_else(|| Err("never listened".to_owned()))
    }

    /// Asks the kernel instead of connecting: after a lost race for the port a connection would
    /// reach somebody else's server, and it would count in this one's statistics.
    fn owns_listener(&self) -> bool {
        self.listeners().any(|address| address.port() == self.port)
    }

    /// Every TCP address that the process listens on.
    pub fn listening_on(&self) -> Vec<SocketAddr> {
        let mut addresses: Vec<_> = self.listeners().collect();
        // A table that changes while it is read may repeat a row.
        addresses.sort();
        addresses.dedup();
        addresses
    }

    /// Reads as little of the kernel's tables as it can, because listing every connection takes milliseconds.
    fn listeners(&self) -> impl Iterator<Item = SocketAddr> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.pid()));
        let sockets: Vec<PathBuf> = (descriptors.into_iter().flatten())
            .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .collect();
        let tables: &[_] = match sockets.is_empty() {
            true => &[],
            false => &["/proc/net/tcp", "/proc/net/tcp6"],
        };
        // After its heading, a table has all the listeners before any connection.
        let listeners_in = |table| {
            let rows = BufReader::with_capacity(256, table).lines().skip(1);
            rows.map_while(|row| listener_in(&row.ok()?))
        };
        (tables.iter().flat_map(File::open).flat_map(listeners_in))
            .filter(move |(socket, _)| sockets.contains(socket))
            .map(|(_, address)| address)
    }
}

/// If a row of `/proc/net/tcp` is a listener's, its name under `/proc/PID/fd` and its address.
fn listener_in(row: &str) -> Option<(PathBuf, SocketAddr)> {
    const LISTEN: &str = "0A";
    let fields: Vec<&str> = row.split_whitespace().take(10).collect();
    let address = fields.get(1)?;
    let state = fields.get(3)?;
    let inode = fields.get(9)?;
    let (ip, port) = address.split_once(':').filter(|_| *state == LISTEN)?;
    // The address is printed as 32-bit words in the machine's byte order.
    let mut octets = Vec::new();
    for start in (0..ip.len()).step_by(8) {
        octets.extend(
            u32::from_str_radix(&ip[start..start + 8], 16)
                .ok()?
                .to_ne_bytes(),
        );
    }
    let ip = match <[u8; 4]>::try_from(&octets[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some((format!("socket:[{inode}]").into(), (ip, port).into()))
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("log of the server on port {}:\n{}", self.port, self.log());
        }
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

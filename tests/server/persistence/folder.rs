//! A data folder that one server after another uses.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use support::{Client, Launch, Server, shardine_binary};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Three shards, unless the arguments say otherwise, and connections on every worker.
    pub fn launch(&self, args: &[&str]) -> Launch {
        let launch = Launch::shardine().dir(self.0.path()).args(args);
        let shards: &[&str] = if args.contains(&"--shards") {
            &[]
        } else {
            &["--shards", "3"]
        };
        launch.args(shards).args(&["--spread", "always"])
    }

    /// A server that has loaded the folder, and a connection to it. Dropping the server kills it.
    #[track_caller]
    pub fn start(&self, args: &[&str]) -> (Server, Client) {
        let server = self
            .launch(args)
            .start()
            .unwrap_or_else(|error| panic!("{error}"));
        let mut client = server.client();
        client
            .call_once_loaded(&["DBSIZE"])
            .expect("the server should load its files");
        (server, client)
    }

    /// The log of a server that refuses to start, and that must leave every file as it was.
    #[track_caller]
    pub fn refusal(&self, args: &[&str]) -> String {
        let before = self.files();
        let log = self.launch(args).refusal();
        assert!(self.files() == before, "the files changed:\n{log}");
        log
    }

    pub fn rdb(&self) -> PathBuf {
        self.path("dump.rdb")
    }

    pub fn manifest(&self) -> PathBuf {
        self.path("appendonlydir/appendonly.aof.manifest")
    }

    /// The files that the manifest names: the base, and then the incremental ones.
    pub fn aof_files(&self) -> Vec<PathBuf> {
        let manifest = fs::read_to_string(self.manifest()).unwrap();
        let entries = manifest.lines().filter(|line| !line.contains("type h"));
        let names = entries.filter_map(|line| line.strip_prefix("file ")?.split(' ').next());
        names
            .map(|name| self.manifest().with_file_name(name))
            .collect()
    }

    /// The file that is being appended to.
    pub fn incremental(&self) -> PathBuf {
        self.aof_files().pop().unwrap()
    }

    /// Every file that holds anything, at any depth.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = BTreeMap::new();
        let mut unvisited = vec![self.0.path().to_owned()];
        while let Some(path) = unvisited.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => unvisited.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.extend(fs::read(&path).map(|bytes| (path, bytes))),
            }
        }
        files.retain(|_, bytes| !bytes.is_empty());
        files
    }
}

pub fn name_of(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

pub fn length_of(file: &Path) -> usize {
    file.metadata().unwrap().len() as usize
}

/// Runs one of the binary's checkers. What it prints is an error if the file fails.
pub fn check(args: &[&str], file: &Path) -> Result<String, String> {
    let mut command = Command::new(shardine_binary());
    let output = command
        .args(args)
        .arg(file)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    match output.status.code() {
        Some(0) => Ok(printed),
        Some(1) => Err(printed),
        _ => panic!("it ended with {}: {printed}", output.status),
    }
}

/// The offset that a report of damage gives, on a line that also names the file.
#[track_caller]
pub fn reported_offset(report: &str, file: &Path) -> usize {
    let lines = report.lines().filter(|line| line.contains(name_of(file)));
    let mut offsets = lines.filter_map(|line| {
        let (_, after) = line.split_once("offset ")?;
        after
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    });
    offsets
        .next()
        .unwrap_or_else(|| panic!("no file and offset in:\n{report}"))
}

#[track_caller]
pub fn position_of(text: &str, bytes: &[u8]) -> usize {
    memchr::memmem::find(bytes, text.as_bytes()).expect("the file should hold the text")
}

//! The AOF and its manifest, by way of `check-aof`, which reads them as a start does and runs nothing.

use std::io::Read;
use std::path::Path;

use shardine::services::persistence::{Repair, check_aof};
use shardine::state::persistence::Disk;

use crate::faults::disk::MemoryDisk;
use crate::faults::server::Server;
use crate::fuzz::harness::{Folder, Target};

const FOLDER: &str = "/data/appendonlydir";
const BASE: &str = "appendonly.aof.1.base.rdb";
const INCREMENT: &str = "appendonly.aof.1.incr.aof";
const MANIFEST: &str = "appendonly.aof.manifest";

pub fn disk_with_empty_aof() -> MemoryDisk {
    let manifest = format!("file {INCREMENT} seq 1 type i\n");
    let files = [(MANIFEST, manifest.into_bytes()), (INCREMENT, Vec::new())];
    let files = files.map(|(name, bytes)| (Path::new(FOLDER).join(name), bytes));
    MemoryDisk::new(&files.into(), |_, _| Ok(()))
}

/// One of the files of a server that has run a few commands.
fn written(name: &str) -> Vec<u8> {
    let disk = MemoryDisk::new(&Default::default(), |_, _| Ok(()));
    let mut server = Server::start(&disk, true).unwrap();
    server.run(&["SET a 1 EX 100", "SELECT 2", "RPUSH b x y"]);
    server.run(&["MULTI", "INCR c", "DEL b", "EXEC"]);
    let (mut reader, _) = disk.read(&Path::new(FOLDER).join(name)).unwrap();
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn aof() {
    let target = Target {
        name: "aof",
        seeds: aof_seeds,
        check: check_file,
        megabytes: 64,
        mutations: 200,
    };
    target.run();
}

fn aof_seeds() -> Vec<Vec<u8>> {
    let sealed = written(INCREMENT);
    let lines = sealed.split_inclusive(|&byte| byte == b'\n');
    let bare: Vec<_> = lines
        .filter(|line| line[0] != b'#')
        .flatten()
        .copied()
        .collect();
    let torn = sealed[..sealed.len() - 9].to_vec();
    let with_base = [written(BASE), bare.clone()].concat();
    vec![sealed, bare, torn, with_base]
}

/// A file that has been fixed is sound, and a sound one is left alone.
fn check_file(input: &[u8]) {
    let folder = Folder::new();
    let path = folder.file(INCREMENT, input);
    let report = &mut Vec::new();
    let was_sound = check_aof(&path, Repair::Nothing, report).is_ok();
    if check_aof(&path, Repair::Fix, report).is_ok() {
        check_aof(&path, Repair::Nothing, report).unwrap();
        assert_eq!(std::fs::read(&path).unwrap() == input, was_sound);
    }
}

#[test]
fn manifest() {
    let target = Target {
        name: "manifest",
        seeds: || {
            vec![
                written(MANIFEST),
                b"# old\nfile \"a b\" seq 1 type h\nfile a seq 2 type i\n".into(),
            ]
        },
        check: check_manifest,
        megabytes: 8,
        mutations: 300,
    };
    target.run();
}

/// One that is accepted names some files, and all are in its folder.
fn check_manifest(input: &[u8]) {
    let folder = Folder::new();
    let mut report = Vec::new();
    let files = [BASE, INCREMENT, "a"].map(|name| {
        folder.file(name, b"");
        format!("AOF {name} is valid")
    });
    let path = folder.file(MANIFEST, input);
    if check_aof(&path, Repair::Nothing, &mut report).is_ok() {
        report.pop();
        let is_known = |line: &String| files.iter().any(|file| line.starts_with(file));
        assert!(
            !report.is_empty() && report.iter().all(is_known),
            "{report:?}"
        );
    }
}

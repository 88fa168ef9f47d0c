//! The AOF of a running server: its records, and a copy for another server to start from.

use std::fs;
use std::io::BufRead;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Server, Value};

const FOLDER: &str = "appendonlydir";

fn files(server: &Server) -> Vec<PathBuf> {
    let listing = fs::read_dir(server.dir().join(FOLDER)).expect("the server should keep an AOF");
    listing.map(|entry| entry.unwrap().path()).collect()
}

/// Copies the server's AOF into a new directory, from which another server can start.
pub fn copy_aof(server: &Server) -> TempDir {
    let copy = TempDir::new().unwrap();
    let folder = copy.path().join(FOLDER);
    fs::create_dir(&folder).unwrap();
    for file in files(server) {
        fs::copy(&file, folder.join(file.file_name().unwrap())).unwrap();
    }
    copy
}

/// The words of each whole record in the server's one incremental file, without the annotations.
pub fn aof_records(server: &Server) -> Vec<Vec<Vec<u8>>> {
    let is_incremental = |file: &PathBuf| file.to_string_lossy().ends_with(".incr.aof");
    let file = files(server).into_iter().find(is_incremental);
    let bytes = fs::read(file.expect("there should be an incremental file")).unwrap();
    let mut rest = &bytes[..];
    let mut records = Vec::new();
    loop {
        if rest.starts_with(b"#") {
            rest.skip_until(b'\n').unwrap();
        } else if let Ok(Value::Array(words)) = Value::read_from(&mut rest) {
            let words = words.iter().filter_map(Value::as_bytes);
            records.push(words.map(<[u8]>::to_vec).collect());
        } else {
            return records;
        }
    }
}

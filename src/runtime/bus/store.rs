//! `nodes.conf` on the disk: locked for as long as the node runs, and replaced in one step.
//!
//! Syncing it for every slot would make resharding slow. So a change that need not survive a loss of power is first
//! written, unsynced, to a second file, which outlives the process. That file begins with the line
//! `shardine-unsynced-nodes 1 BASE SUM LENGTH`. BASE is the XXH3 of the `nodes.conf` that it replaces, and SUM that of
//! the LENGTH bytes of text that follow. It is ignored unless both match.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::config::Config;
use crate::runtime::StartError;
use crate::state::cluster::Saved;
use crate::state::persistence::files::{Target, beside};
use crate::state::persistence::{Error, Files, LocalDisk, Lock};

const UNSYNCED_HEADING: &str = "shardine-unsynced-nodes 1";

pub struct Store {
    files: Files,
    path: PathBuf,
    _lock: Lock,
    /// Redis, if started in the same folder, looks for a lock on the file itself.
    _held: Option<File>,
    /// The checksum of the text in `nodes.conf`.
    base: u64,
    /// Open while it holds a later text than `nodes.conf`.
    unsynced: Option<Target>,
}

impl Store {
    pub fn open(config: &Config) -> Result<(Self, Option<Saved>), StartError> {
        let files = Files(Arc::new(LocalDisk));
        let path = config.dir.join(&config.cluster.file);
        let _lock = files.lock(&path)?;
        let refusal = |cause: String| StartError::Cluster(format!("{path:?}: {cause}"));
        let text = match std::fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Ok(file) if !file.is_file() => return Err(refusal("it is not a regular file".into())),
            _ => std::fs::read(&path).map_err(|error| refusal(error.to_string()))?,
        };
        let base = xxh3_64(&text);
        let unsynced = std::fs::read(unsynced_path(&path)).unwrap_or_default();
        let saved = Saved::parse(
            later_text(&unsynced, base).unwrap_or(&text),
            config.tls.for_cluster,
        );
        let saved = saved.map_err(|damage| refusal(damage.to_string()))?;
        Ok((
            Self {
                files,
                path,
                _lock,
                _held: None,
                base,
                unsynced: None,
            },
            saved,
        ))
    }

    /// Returns once the text is durable.
    pub fn save(&mut self, text: &str) -> Result<(), Error> {
        let draft = self.files.draft(&self.path)?.fill(text.as_bytes())?;
        self._held = File::open(&draft.target.path)
            .ok()
            .filter(|file| file.try_lock().is_ok());
        draft.publish(&self.path)?;
        self.base = xxh3_64(text.as_bytes());
        self.unsynced = None;
        self.files.discard(&unsynced_path(&self.path));
        Ok(())
    }

    /// Returns once the text would survive the end of the process. [`Self::save`] must follow soon.
    pub fn save_unsynced(&mut self, text: &str) -> Result<(), Error> {
        let target = match self.unsynced.take() {
            Some(target) => target,
            None => self.files.create(&unsynced_path(&self.path))?,
        };
        let contents = heading(self.base, text.as_bytes()) + text;
        self.unsynced.insert(target).write(0, contents.as_bytes())
    }

    pub fn has_unsynced(&self) -> bool {
        self.unsynced.is_some()
    }
}

fn unsynced_path(path: &Path) -> PathBuf {
    beside(path, ".", ".unsynced")
}

fn heading(base: u64, text: &[u8]) -> String {
    format!(
        "{UNSYNCED_HEADING} {base:016x} {:016x} {}\n",
        xxh3_64(text),
        text.len()
    )
}

/// The text in the unsynced file, if it is whole and follows the `nodes.conf` with the checksum `base`.
fn later_text(contents: &[u8], base: u64) -> Option<&[u8]> {
    let (line, rest) = contents.split_at(memchr::memchr(b'\n', contents)? + 1);
    let len = str::from_utf8(line).ok()?.split_whitespace().last()?;
    let text = rest.get(..len.parse().ok()?)?;
    (line == heading(base, text).as_bytes()).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file of version 1, which follows a `nodes.conf` with the text `old`. Its end is left from a longer text.
    const STORED: &[u8] =
        b"shardine-unsynced-nodes 1 0f3ca07a8cc8bf40 f1a6717e6494f121 4\nnew\nstale";

    #[test]
    fn the_unsynced_text_counts_only_if_it_is_whole_and_follows_the_synced_one() {
        let base = xxh3_64(b"old");
        assert_eq!(later_text(STORED, base), Some(&b"new\n"[..]));
        assert_eq!(later_text(STORED, xxh3_64(b"edited")), None);
        for at in 0..STORED.len() - "stale".len() {
            let mut damaged = STORED.to_vec();
            damaged[at] ^= 1;
            assert_eq!(later_text(&damaged, base), None);
            assert_eq!(later_text(&STORED[..at], base), None);
        }
    }
}

//! The AOF's folder. A file is on disk before the manifest lists it, and is deleted only after the manifest
//! stops needing it. So a crash at any point leaves a complete AOF.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::manifest::{Manifest, Part, PartKind};
use crate::config::Config;
use crate::state::persistence::files::{
    Draft, Error, Files, Lock, Target, attempt, beside, if_present,
};

/// A file that records that the AOF was turned off and the RDB was saved afterwards. It lists the AOF's files
/// and their sizes, so it no longer applies once they change.
#[derive(Clone)]
pub struct Tombstone {
    path: PathBuf,
    text: String,
}

impl Tombstone {
    pub fn set(&self, files: &Files) -> Result<(), Error> {
        let target = files.create(&self.path)?;
        target.write(0, self.text.as_bytes())?;
        target.sync()?;
        files.sync_folder_of(&self.path)
    }

    pub fn is_set(&self, files: &Files) -> Result<bool, Error> {
        let Some(source) = if_present(files.read(&self.path))? else {
            return Ok(false);
        };
        let mut text = Vec::new();
        attempt(
            "read",
            &self.path,
            source
                .reader
                .take(self.text.len() as u64 + 1)
                .read_to_end(&mut text),
        )?;
        Ok(!text.is_empty() && text == self.text.as_bytes())
    }
}

pub struct Folder {
    files: Files,
    /// The common prefix of the files' paths.
    stem: PathBuf,
    pub manifest: Manifest,
    /// The last sequence numbers of a base file and of an incremental file. A number is never reused, because
    /// after a failure it is unknown which files the manifest on disk lists.
    numbers: [u64; 2],
    /// Files to delete once a manifest has been written without them.
    strays: Vec<Part>,
    _lock: Lock,
}

impl Folder {
    pub fn open(files: &Files, config: &Config) -> Result<Self, Error> {
        let folder = config.dir.join(&config.persistence.appenddirname);
        let stem = folder.join(&config.persistence.appendfilename);
        files.create_folder(&folder)?;
        let lock = files.lock(&stem)?;
        let source = if_present(files.read(&beside(&stem, "", ".manifest")))?;
        let manifest = source.map(Manifest::read).transpose()?.unwrap_or_default();
        Ok(Self {
            files: files.clone(),
            stem,
            numbers: [PartKind::Base, PartKind::Increment]
                .map(|kind| manifest.last_number(kind).unwrap_or(0)),
            manifest,
            strays: Vec::new(),
            _lock: lock,
        })
    }

    pub fn is_in(&self, dir: &Path) -> bool {
        self.stem.ancestors().nth(2) == Some(dir)
    }

    pub fn manifest_path(&self) -> PathBuf {
        beside(&self.stem, "", ".manifest")
    }

    /// Redis upgrades a single-file AOF by listing it in a manifest and then moving it into the folder. If it was
    /// stopped in between, this moves the file.
    pub fn finish_upgrade(&self, dir: &Path) -> Result<(), Error> {
        let name = self.stem.file_name().unwrap_or_default();
        let old = dir.join(name);
        if matches!(&self.manifest.parts[..], [only] if only.name == name)
            && !self.files.exists(&self.stem)?
            && self.files.exists(&old)?
        {
            attempt("move", &old, self.files.0.rename(&old, &self.stem))?;
            self.files.sync_folder_of(&self.stem)?;
            self.files.sync_folder_of(&old)?;
            tracing::info!("{old:?} has been moved into the AOF's directory");
        }
        Ok(())
    }

    pub fn path(&self, part: &Part) -> PathBuf {
        self.stem.with_file_name(&part.name)
    }

    /// A tombstone for the AOF's current files.
    pub fn tombstone(&self) -> Tombstone {
        let len = |part| {
            self.files
                .read(&self.path(part))
                .map_or(0, |source| source.len)
        };
        let line = |part| {
            format!(
                "{} {}\n",
                self.path(part).file_name().unwrap_or_default().display(),
                len(part)
            )
        };
        Tombstone {
            path: beside(&self.stem, "", ".superseded"),
            text: self.manifest.needed().map(line).collect(),
        }
    }

    pub fn draft(&self) -> Result<Draft, Error> {
        self.files.draft(&self.stem)
    }

    /// Creates an incremental file. The manifest does not list it yet.
    pub fn new_increment(&mut self) -> Result<(Part, Target), Error> {
        let part = self.new_part(PartKind::Increment)?;
        let target = self.files.create(&self.path(&part))?;
        Ok((part, target))
    }

    /// Deletes an incremental file that no manifest has ever listed.
    pub fn discard(&mut self, increment: &Part) {
        if self.files.discard(&self.path(increment)) {
            self.strays.retain(|stray| stray.name != increment.name);
        }
    }

    /// Adds an incremental file to the end of the manifest.
    pub fn extend(&mut self, increment: Part) -> Result<(), Error> {
        let mut manifest = self.manifest.clone();
        manifest.add(increment);
        self.replace_manifest(manifest)
    }

    /// Replaces all the AOF's files with a new base and the incremental file that began at its snapshot.
    pub fn rebase(&mut self, draft: Draft, increment: Option<Part>) -> Result<(), Error> {
        let base = self.new_part(PartKind::Base)?;
        draft.publish(&self.path(&base))?;
        let mut manifest = Manifest {
            parts: [base].into_iter().chain(increment).collect(),
        };
        let mut listed: HashSet<_> = manifest
            .parts
            .iter()
            .map(|part| part.name.clone())
            .collect();
        for old in self.manifest.parts.iter().chain(&self.strays) {
            if listed.insert(old.name.clone()) {
                manifest.add(Part {
                    kind: PartKind::History,
                    ..old.clone()
                });
            }
        }
        self.replace_manifest(manifest)?;
        self.strays.clear();
        Ok(())
    }

    /// Deletes the files that are no longer needed. One that cannot be deleted stays listed, and is tried again
    /// after the next rewrite.
    pub fn delete_history(&mut self) {
        let mut manifest = self.manifest.clone();
        manifest
            .parts
            .retain(|part| part.kind != PartKind::History || !self.files.discard(&self.path(part)));
        if manifest.parts.len() < self.manifest.parts.len()
            && let Err(error) = self.replace_manifest(manifest)
        {
            tracing::warn!("Cannot tidy the AOF's manifest: {error}");
        }
    }

    fn new_part(&mut self, kind: PartKind) -> Result<Part, Error> {
        let listed: HashSet<_> = self.manifest.parts.iter().map(|part| &part.name).collect();
        loop {
            let (number, ending) = match kind {
                PartKind::Base => (&mut self.numbers[0], "base.rdb"),
                _ => (&mut self.numbers[1], "incr.aof"),
            };
            *number += 1;
            let path = beside(&self.stem, "", &format!(".{number}.{ending}"));
            let name: OsString = path.file_name().unwrap_or_default().into();
            if listed.contains(&name) {
                continue;
            }
            // Without a manifest, an existing file may be all that is left of somebody's data, so it is not
            // overwritten.
            if !self.manifest.parts.is_empty() || !self.files.exists(&path)? {
                let part = Part {
                    name,
                    number: *number,
                    kind,
                };
                self.strays.push(part.clone());
                return Ok(part);
            }
            tracing::warn!("{path:?} is in no manifest, so it is neither loaded nor replaced");
        }
    }

    fn replace_manifest(&mut self, manifest: Manifest) -> Result<(), Error> {
        let path = self.manifest_path();
        let draft = self.files.draft(&path)?;
        draft.fill(manifest.text().as_bytes())?.publish(&path)?;
        self.manifest = manifest;
        Ok(())
    }
}

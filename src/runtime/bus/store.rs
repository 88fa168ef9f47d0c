//! `nodes.conf` on the disk: locked for as long as the node runs, and replaced in one step.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use crate::config::Config;
use crate::runtime::StartError;
use crate::state::cluster::Saved;
use crate::state::persistence::{Error, Files, LocalDisk, Lock};

pub struct Store {
    files: Files,
    path: PathBuf,
    _lock: Lock,
    /// Redis, if started in the same folder, looks for a lock on the file itself.
    _held: Option<File>,
}

impl Store {
    pub fn open(config: &Config) -> Result<(Self, Option<Saved>), StartError> {
        let files = Files(Arc::new(LocalDisk));
        let path = config.cluster.file.clone();
        let _lock = files.lock(&path)?;
        let refusal = |cause: String| StartError::Cluster(format!("{path:?}: {cause}"));
        let text = match std::fs::metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Ok(file) if !file.is_file() => return Err(refusal("it is not a regular file".into())),
            _ => std::fs::read(&path).map_err(|error| refusal(error.to_string()))?,
        };
        let saved = Saved::parse(&text, config.tls.for_cluster);
        let saved = saved.map_err(|damage| refusal(damage.to_string()))?;
        Ok((
            Self {
                files,
                path,
                _lock,
                _held: None,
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
        draft.publish(&self.path)
    }
}

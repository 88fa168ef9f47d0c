//! `client-output-buffer-limit`: how much unsent output a client may have before it is dropped.

use super::values::{Parsed, parse_integer, parse_memory, text, words};

/// A limit of 0 means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    /// May be exceeded for `soft_seconds`.
    pub soft: usize,
    pub soft_seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        let megabytes = |hard: usize| OutputLimit {
            hard: hard << 20,
            soft: hard << 18,
            soft_seconds: 60,
        };
        Self {
            normal: OutputLimit::default(),
            replica: megabytes(256),
            pubsub: megabytes(32),
        }
    }
}

impl OutputLimits {
    pub(super) fn show(&self) -> Vec<u8> {
        let classes = [
            ("normal", self.normal),
            ("slave", self.replica),
            ("pubsub", self.pubsub),
        ];
        text(
            classes
                .map(|(name, limit)| {
                    format!(
                        "{name} {} {} {}",
                        limit.hard, limit.soft, limit.soft_seconds
                    )
                })
                .join(" "),
        )
    }

    /// Changes the classes that `value` names.
    pub(super) fn update(&mut self, value: &[u8]) -> Parsed<()> {
        let words: Vec<_> = words(value).collect();
        let (classes, []) = words.as_chunks() else {
            return Err("Wrong number of arguments in buffer limit configuration.".into());
        };
        for [class, hard, soft, seconds] in classes {
            let limit = match &*class.to_ascii_lowercase() {
                b"normal" => &mut self.normal,
                b"slave" | b"replica" => &mut self.replica,
                b"pubsub" => &mut self.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into(),
                    );
                }
            };
            let parse = || -> Parsed<_> {
                Ok(OutputLimit {
                    hard: parse_memory(hard, 0..=i64::MAX)?,
                    soft: parse_memory(soft, 0..=i64::MAX)?,
                    soft_seconds: parse_integer(seconds, 0..=i32::MAX.into())?,
                })
            };
            *limit = parse().or(Err(
                "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
            ))?;
        }
        Ok(())
    }
}

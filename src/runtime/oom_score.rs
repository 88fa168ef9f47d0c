//! `oom-score-adj`: tells the kernel how readily it should kill this process when memory runs out.

use procfs::process::Process;

use crate::config::{Config, OomScore};

const RANGE: (i32, i32) = (-1000, 1000);

#[derive(Default)]
pub struct OomAdjuster {
    /// The adjustment from before the first change, and the one that was last asked for.
    adjusted: Option<(i32, i32)>,
}

impl OomAdjuster {
    /// Makes the adjustment suit the configuration and the server's role.
    pub fn follow(&mut self, config: &Config) {
        let settings = &config.process;
        if settings.oom_score == OomScore::Kept && self.adjusted.is_none() {
            return;
        }
        let (original, last) = *self.adjusted.get_or_insert_with(|| {
            let read = Process::myself().and_then(|own| own.oom_score_adj());
            let original = read.map_or(0, i32::from);
            (original, original)
        });
        let value = settings.oom_score_values[usize::from(config.replication.primary.is_some())];
        let wanted = match settings.oom_score {
            OomScore::Kept => original,
            OomScore::Relative => original + value,
            OomScore::Absolute => value,
        };
        let wanted = wanted.clamp(RANGE.0, RANGE.1);
        self.adjusted = Some((original, wanted));
        if wanted != last
            && let Err(error) =
                Process::myself().and_then(|own| own.set_oom_score_adj(wanted as i16))
        {
            tracing::warn!("Cannot set the OOM score adjustment to {wanted}: {error}");
        }
    }
}

//! The rules that must hold at every moment, checked from what the Sentinels send.

use std::collections::BTreeMap;

use shardine::config::sentinel::SentinelState;

#[derive(Default)]
pub struct Audit {
    /// By epoch and voter, for whom. Only those that have been sent are here.
    votes: BTreeMap<(u64, String), String>,
    pub leaders: BTreeMap<u64, String>,
    /// The epoch in which each Sentinel last stood.
    candidacies: BTreeMap<String, u64>,
    pub promotions: usize,
}

impl Audit {
    /// `disk` is the voter's.
    pub fn note_vote(&mut self, disk: &SentinelState, epoch: u64, candidate: &str) {
        let saved = disk.groups.values().map(|group| group.vote_epoch).max();
        assert!(
            saved >= Some(epoch),
            "a vote is sent before it is on the disk"
        );
        let earlier = self
            .votes
            .insert((epoch, disk.id.clone()), candidate.into());
        assert!(
            earlier.is_none_or(|earlier| earlier == candidate),
            "two votes in epoch {epoch}"
        );
    }

    pub fn note_event(&mut self, id: &str, name: &str, text: &str) {
        match (name, text.split_once(' ')) {
            ("+vote-for-leader", Some((candidate, epoch))) if candidate == id => {
                self.candidacies.insert(id.into(), epoch.parse().unwrap());
            }
            ("+elected-leader", _) => {
                let epoch = self.candidacies[id];
                assert_eq!(
                    self.leaders.insert(epoch, id.into()),
                    None,
                    "two leaders in epoch {epoch}"
                );
            }
            _ => {}
        }
    }

    pub fn note_promotion(&mut self, id: &str, sentinels: usize) {
        let votes = self.votes.iter();
        let own = votes
            .filter(|((epoch, _), candidate)| *epoch == self.candidacies[id] && *candidate == id);
        assert!(own.count() > sentinels / 2, "a minority promotes");
        self.promotions += 1;
    }
}

//! The sessions that clients may resume. rustls's own cache never lets one expire, and takes all
//! its memory at once.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustls::server::StoresServerSessions;

use super::TlsSettings;

/// What a timeout of 0 stands for.
const LONG_LIFETIME: Duration = Duration::from_secs(2 * 3600);
/// How many old sessions one insertion may remove. It is more than one, so that the cache shrinks after a
/// burst.
const SWEPT_PER_SESSION: usize = 4;

pub struct Sessions {
    capacity: usize,
    lifetime: Duration,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    by_id: HashMap<Vec<u8>, (Instant, Vec<u8>)>,
    /// Oldest first, including those that have been taken.
    ids: VecDeque<Vec<u8>>,
}

impl Sessions {
    pub fn new(settings: &TlsSettings) -> Self {
        Self {
            capacity: match settings.session_cache_size {
                0 => usize::MAX,
                size => size,
            },
            lifetime: match settings.session_timeout {
                0 => LONG_LIFETIME,
                seconds => Duration::from_secs(seconds),
            },
            held: Mutex::default(),
        }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().expect("a panic ends the process")
    }

    fn is_alive(&self, (since, _): &(Instant, Vec<u8>)) -> bool {
        since.elapsed() < self.lifetime
    }
}

impl StoresServerSessions for Sessions {
    fn put(&self, id: Vec<u8>, secrets: Vec<u8>) -> bool {
        let Held { by_id, ids } = &mut *self.held();
        ids.push_back(id.clone());
        by_id.insert(id, (Instant::now(), secrets));
        for _ in 0..SWEPT_PER_SESSION {
            let is_full = ids.len() > self.capacity;
            let is_spent = |id: &mut Vec<u8>| {
                is_full || !by_id.get(id).is_some_and(|session| self.is_alive(session))
            };
            let Some(id) = ids.pop_front_if(is_spent) else {
                break;
            };
            by_id.remove(&id);
        }
        true
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        let session = self.held().by_id.get(id)?.clone();
        self.is_alive(&session).then_some(session.1)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        let session = self.held().by_id.remove(id)?;
        self.is_alive(&session).then_some(session.1)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

/// Shows no secret.
impl fmt::Debug for Sessions {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Sessions").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_session_makes_room_and_a_ticket_serves_once() {
        let sessions = Sessions::new(&TlsSettings {
            session_cache_size: 2,
            ..TlsSettings::default()
        });
        (1..=3).for_each(|id| assert!(sessions.put(vec![id], vec![id * 10])));
        assert_eq!(sessions.get(&[1]), None);
        assert_eq!(sessions.get(&[2]), Some(vec![20]));
        assert_eq!(sessions.take(&[3]), Some(vec![30]));
        assert_eq!(sessions.take(&[3]), None);
    }

    #[test]
    fn an_expired_session_is_neither_resumed_nor_kept() {
        let mut sessions = Sessions::new(&TlsSettings::default());
        (1..=3).for_each(|id| assert!(sessions.put(vec![id], vec![id])));
        sessions.lifetime = Duration::ZERO;
        assert_eq!((sessions.get(&[1]), sessions.take(&[2])), (None, None));
        sessions.put(vec![4], vec![4]);
        assert!(sessions.held().by_id.is_empty());
    }
}

//! Puts all commands in one order. Workers post turns, and every shard runs its parts of those turns in the
//! order of posting, on whichever thread gets to its mailbox first. `docs/architecture.md` defines the words
//! that are used here.

mod allowance;
mod background;
mod eviction;
mod execution;
mod flight;
mod gathering;
mod grant;
mod invalidation;
mod job_poster;
mod joined;
mod late;
mod log;
mod mailbox;
mod messages;
mod observing;
mod output;
mod plan;
mod poster;
mod reply_room;
mod routing;
mod running;
mod scripts;
mod stalls;
mod step;
mod ties;
mod timer;
mod turn;
mod waiters;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crossbeam_channel::Receiver;
use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

pub use self::allowance::{Admission, Allowance};
use self::background::OwedTime;
pub use self::flight::Flight;
use self::job_poster::ChannelWaker;
pub use self::job_poster::{JobPoster, Logging};
use self::joined::JoinedShards;
pub use self::late::PostedTurn;
use self::log::Log;
pub use self::mailbox::{Mailbox, Ticket};
use self::messages::MessageOrder;
pub use self::plan::{Lanes, Plan, ReplyLimit};
pub use self::poster::{Poster, Sendable};
pub use self::routing::{Request, StepTemplate};
use self::running::Part;
use self::stalls::Stalls;
pub use self::step::{Presence, Source, Watch};
pub use self::ties::Tie;
use self::ties::Ties;
pub use self::turn::Turn;
use crate::primitives::sync::Mutex;
use crate::primitives::time::{Millis, Sequence};
use crate::primitives::wakeup::Wakeup;
use crate::state::{ServerState, ServiceThread};
use crate::store::keyspace::{Address, Keyspace, Router, ShardId, ShardSet};

/// All that the posting lock guards. It is a few cache lines at any number of shards.
struct Order {
    sequence: Sequence,
    now_micros: u64,
    /// Each shard's next ticket.
    tickets: Box<[Ticket]>,
    log_ticket: Ticket,
    message_ticket: Ticket,
    joined: JoinedShards<Shards, Arc<Turn>>,
}

/// Shards in the order of their ids. They are boxed, because a keyspace is large and often changes hands.
type Shards = Vec<Box<Keyspace>>;

struct Shard {
    mailbox: Mailbox<Box<Keyspace>, Part>,
    home: usize,
    /// When the shard's background work is next due.
    due: AtomicU64,
    is_full: AtomicBool,
    /// The first ticket of the log after the last that has records of this shard. Only its holder uses this.
    logged_before: AtomicCell<Ticket>,
}

/// What other threads need of a thread that posts turns.
struct PosterSlot {
    wakeup: Arc<Wakeup>,
    owed: OwedTime,
}

pub struct Engine {
    pub server: ServerState,
    pub router: Router,
    order: CachePadded<Mutex<Order>>,
    shards: Box<[Shard]>,
    /// One for each worker, and then one for each [`ServiceThread`].
    posters: Box<[PosterSlot]>,
    service_wakeups: Vec<Receiver<()>>,
    log: Log,
    messages: MessageOrder,
    ties: Ties,
    stalls: Stalls,
    wait_for_turns: OnceLock<Box<dyn Fn() + Send + Sync>>,
    full_shards: AtomicUsize,
    /// The size of the large commands that have been admitted and have yet to run.
    bytes_in_flight: AtomicI64,
}

impl Engine {
    pub fn new(server: ServerState, router: Router) -> Self {
        let config = server.config.current();
        let wakeups = &server.wakeups;
        let stats = &server.stats;
        let service = |_| {
            let (sender, service_wakeups) = crossbeam_channel::bounded(1);
            (
                Arc::new(Wakeup::new(Arc::new(ChannelWaker(sender)).into())),
                service_wakeups,
            )
        };
        let (services, service_wakeups): (Vec<_>, _) =
            (0..ServiceThread::COUNT).map(service).unzip();
        let shard = |index: usize| {
            let keyspace = Keyspace::new(
                ShardId(index as u16),
                router.clone(),
                Arc::clone(&stats.shards[index]),
            )
            .sharing(&server.dictionaries)
            .reporting_to(&server.predictor);
            let home = index % wakeups.len();
            Shard {
                mailbox: Mailbox::new(Box::new(keyspace), Arc::clone(&wakeups[home])),
                home,
                due: AtomicU64::new(Millis::MAX),
                is_full: AtomicBool::new(false),
                logged_before: AtomicCell::default(),
            }
        };
        let slot = |wakeup: &Arc<Wakeup>| PosterSlot {
            wakeup: Arc::clone(wakeup),
            owed: OwedTime::default(),
        };
        let order = Order {
            sequence: Sequence::default(),
            now_micros: 0,
            tickets: vec![Ticket::default(); config.shards].into(),
            log_ticket: Ticket::default(),
            message_ticket: Ticket::default(),
            joined: JoinedShards::default(),
        };
        Self {
            order: CachePadded::new(Mutex::new(order)),
            shards: (0..config.shards).map(shard).collect(),
            posters: wakeups.iter().chain(&services).map(slot).collect(),
            service_wakeups,
            log: Log::new(wakeups.len() + services.len()),
            messages: MessageOrder::default(),
            ties: Ties::default(),
            stalls: Stalls::new(wakeups.len() + services.len()),
            wait_for_turns: OnceLock::new(),
            full_shards: AtomicUsize::new(0),
            bytes_in_flight: AtomicI64::new(0),
            router,
            server,
        }
    }

    /// The runtime, which owns the workers, gives the function that [`Self::wait_for_turns`] calls.
    pub fn set_turn_barrier(&self, wait_for_turns: Box<dyn Fn() + Send + Sync>) {
        self.wait_for_turns.get_or_init(|| wait_for_turns);
    }

    /// Returns once every worker has finished the turn that it was gathering, so that no command is still to
    /// run that was checked before now. Only a service thread may call it.
    pub fn wait_for_turns(&self) {
        self.wait_for_turns
            .get()
            .into_iter()
            .for_each(|wait_for_turns| wait_for_turns());
        drop(self.server.slot_moves.begin_turn());
    }

    /// Whether a database of some shard has run out of handles for its entries.
    pub fn has_full_shard(&self) -> bool {
        self.full_shards.load(Relaxed) > 0
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.log.is_on()
    }

    /// The shards that a write to this key must hold for the sake of waiters, if any.
    pub fn tied_shards(&self, key: Address) -> Option<ShardSet> {
        self.ties.read(0).shards_for(key)
    }

    pub fn wakeup(&self, worker: usize) -> &Wakeup {
        &self.posters[worker].wakeup
    }
}

//! Plays the runtime's part, and knows nothing of what commands mean. A sleeping worker moves only if
//! it is woken, has input or has something due, so a lost wake-up shows as a reply that never comes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Wake;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use shardine::clients::Client;
use shardine::engine::{Engine, Lanes, Poster};
use shardine::keyspace::{Millis, Sequence};
use shardine::resp::Protocol;
use shardine::session::{Session, Share};

use super::fibers::{self, below, clock, one_in, tick};
use super::network::End;
use super::record::{Action, Place, Record, Turn};
use crate::support::{Value, new_session};

/// Raised by a worker's waker.
#[derive(Default)]
pub struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub enum Message {
    Adopt(Box<Connection>),
    /// To be dropped between two turns.
    Acknowledge(Sender<()>),
}

/// The way to a server's workers.
#[derive(Clone)]
pub struct Door {
    pub engine: Arc<Engine>,
    pub inboxes: Vec<Sender<Message>>,
}

impl Door {
    /// A connection with a transcript is one that the model follows.
    pub fn admit(&self, end: End, transcript: Option<usize>) {
        let session = new_session(&self.engine);
        if transcript.is_some() {
            // Only in RESP3 may a subscriber go on sending commands.
            session
                .client
                .change_mode(|mode| mode.protocol = Protocol::Resp3);
        }
        self.place(Connection {
            session,
            end,
            transcript,
            is_alerted: true,
            has_ended: false,
            withheld_until: None,
        });
    }

    fn place(&self, connection: Connection) {
        self.send(
            below(self.inboxes.len()),
            Message::Adopt(Box::new(connection)),
        );
    }

    pub fn send(&self, worker: usize, message: Message) {
        _ = self.inboxes[worker].send(message);
        self.engine.bell(worker).ring();
    }
}

/// What a server's workers share.
pub struct Crew {
    pub door: Door,
    pub record: RefCell<Record>,
    /// The server has crashed. Its turns are finished only so that the model can follow them, and nothing is sent.
    pub is_down: Cell<bool>,
    /// Turns that are under way, and connections with transcripts that have yet to leave.
    pub unfinished: Cell<usize>,
}

pub struct Connection {
    session: Session,
    end: End,
    transcript: Option<usize>,
    is_alerted: bool,
    has_ended: bool,
    withheld_until: Option<Millis>,
}

impl Connection {
    fn due(&self) -> Millis {
        self.session
            .due()
            .min(self.withheld_until.unwrap_or(Millis::MAX))
    }

    fn can_read(&self) -> bool {
        !self.has_ended && self.session.wants_input() && self.end.is_readable()
    }

    fn can_write(&self) -> bool {
        !self.session.backlog.is_empty() && self.withheld_until.is_none() && self.end.is_writable()
    }

    fn is_ready(&self) -> bool {
        self.is_alerted
            || self.session.is_runnable()
            || self.can_read()
            || self.can_write()
            || self.due() <= clock() / 1000
    }

    fn is_over(&self) -> bool {
        let session = &self.session;
        let is_spent =
            session.is_void_if_input_ends() || (session.is_starved() && !session.is_blocked());
        session.client.is_killed() || (self.has_ended && is_spent)
    }
}

pub struct Worker {
    index: usize,
    crew: Rc<Crew>,
    poster: Poster,
    alarm: Arc<Alarm>,
    inbox: Receiver<Message>,
    has_mail: bool,
    connections: Vec<Connection>,
    actions: Vec<(usize, Action)>,
}

impl Worker {
    pub fn new(index: usize, crew: Rc<Crew>, alarm: Arc<Alarm>, inbox: Receiver<Message>) -> Self {
        let poster = Poster::new(Arc::clone(&crew.door.engine), index);
        Self {
            index,
            crew,
            poster,
            alarm,
            inbox,
            has_mail: true,
            connections: Vec::new(),
            actions: Vec::new(),
        }
    }

    pub fn run(mut self) {
        loop {
            self.has_mail |= self.poster.answer_bell();
            if std::mem::take(&mut self.has_mail) {
                self.read_mail();
            }
            if !self.connections.is_empty() && one_in(30) && !self.crew.is_down.get() {
                self.crew
                    .door
                    .place(self.connections.swap_remove(below(self.connections.len())));
            }
            if self.has_work() {
                self.crew.unfinished.update(|count| count + 1);
                self.take_turn();
                self.crew.unfinished.update(|count| count - 1);
            } else {
                let due = self
                    .connections
                    .iter()
                    .map(Connection::due)
                    .fold(self.tidy_due(), Millis::min);
                self.sleep(
                    Duration::from_millis(due.saturating_sub(clock() / 1000)),
                    Self::has_work,
                );
            }
        }
    }

    fn tidy_due(&self) -> Millis {
        if self.crew.is_down.get() {
            Millis::MAX
        } else {
            self.poster.tidy_due(clock() / 1000)
        }
    }

    fn has_work(&self) -> bool {
        self.tidy_due() <= clock() / 1000
            || self
                .connections
                .iter()
                .any(|each| self.crew.is_down.get() || each.is_ready())
    }

    fn sleep(&self, patience: Duration, is_roused: fn(&Self) -> bool) {
        self.alarm.0.store(false, Relaxed);
        if self.poster.engine().bell(self.index).try_sleep() {
            fibers::wait(patience, || self.alarm.0.load(Relaxed) || is_roused(self));
        }
    }

    fn read_mail(&mut self) {
        for message in self.inbox.try_iter() {
            match message {
                Message::Adopt(mut connection) => {
                    connection.session.client.move_to(self.index);
                    connection.is_alerted = true;
                    self.connections.push(*connection);
                }
                Message::Acknowledge(token) => drop(token),
            }
        }
        while let Some(id) = self.poster.engine().admin.clients.next_alert(self.index) {
            self.connections
                .iter_mut()
                .for_each(|each| each.is_alerted |= each.session.client.id == id);
        }
    }

    fn take_turn(&mut self) {
        let (mut shares, mut leaving) = (Vec::new(), Vec::new());
        if self.tidy_due() <= clock() / 1000 && one_in(2) {
            self.poster.add_tidy();
        } else {
            fibers::rng().shuffle(&mut self.connections);
            let mut is_full = false;
            for mut connection in std::mem::take(&mut self.connections) {
                let is_served = !is_full && connection.is_ready() && !one_in(4);
                if is_served && connection.can_read() {
                    let bytes = connection.end.take(usize::MAX);
                    connection.has_ended = bytes.is_empty();
                    connection.session.input().extend(bytes);
                }
                if self.crew.is_down.get() || (is_served && connection.is_over()) {
                    self.retire(&connection);
                    leaving.push(connection);
                } else if is_served {
                    let (share, out) = self.gather(&mut connection);
                    is_full = share.wants_own_turn || self.poster.turn().0.plan.is_exclusive;
                    shares.push((connection, share, out));
                } else {
                    self.connections.push(connection);
                }
            }
        }
        let departed: Vec<_> = leaving
            .into_iter()
            .filter_map(|each| self.depart(each))
            .collect();
        self.finish_turn();
        for (connection, share, out) in shares {
            self.deliver(connection, share, out);
        }
        self.poster.clear();
        departed
            .iter()
            .for_each(|(transcript, client)| self.note_last_mail(*transcript, client));
    }

    fn gather(&mut self, connection: &mut Connection) -> (Share, Vec<u8>) {
        let (session, mut out) = (&mut connection.session, Vec::new());
        connection.is_alerted = false;
        session.collect_early(&mut self.poster, &mut out);
        let taken = |session: &Session| session.client.activity.commands.total() as usize;
        let (now, before) = (clock(), taken(session));
        let timer = (session.due() <= now / 1000).then_some(Action::Timer);
        let share = session.gather(&mut self.poster, now);
        if let Some(index) = connection.transcript {
            let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
            let commands = transcript
                .untaken
                .drain(..taken(session) - before)
                .map(Action::Run);
            self.actions.extend(
                timer
                    .into_iter()
                    .chain(commands)
                    .map(|action| (index, action)),
            );
        }
        (share, out)
    }

    /// Posts the turn, and returns once it is committed.
    fn finish_turn(&mut self) {
        let (mut posted_at, mut reading) = (tick(), None);
        let lanes = if one_in(4) {
            Lanes::Joined
        } else {
            Lanes::Split
        };
        self.poster.post(lanes, || {
            posted_at = tick();
            *reading.insert(clock())
        });
        loop {
            self.has_mail |= self.poster.answer_bell();
            if self.poster.help() && self.poster.commit() {
                break;
            }
            self.sleep(Duration::MAX, |_| false);
        }
        let (turn, actions) = (self.poster.turn().0, std::mem::take(&mut self.actions));
        let place = reading.map(|reading| Place {
            sequence: turn.sequence().0,
            reading,
            time: turn.now_micros(),
        });
        self.crew.record.borrow_mut().turns.push(Turn {
            posted_at,
            ended_at: tick(),
            place,
            actions,
        });
    }

    fn deliver(&mut self, mut connection: Connection, share: Share, mut out: Vec<u8>) {
        let (release, session) = (self.poster.release(), &mut connection.session);
        let is_withheld = share.is_withheld(session, release, &mut self.poster);
        session.collect(share, &mut self.poster, &mut out);
        let is_withheld = is_withheld || self.crew.is_down.get();
        connection.withheld_until = is_withheld.then(|| clock() / 1000 + 20);
        if let Some(index) = connection.transcript {
            let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
            transcript.replies.extend(parse(&out));
            if !is_withheld {
                transcript.released = transcript.replies.len();
            }
        } else {
            session.backlog.push(out.into());
        }
        while connection.can_write() {
            let backlog = &mut connection.session.backlog;
            let sent = connection.end.put(backlog.pieces().next().unwrap());
            backlog.advance(sent);
        }
        let session = &connection.session;
        connection.is_alerted |=
            session.client.has_mail() || session.has_feed() || connection.is_over();
        self.connections.push(connection);
    }

    fn retire(&self, connection: &Connection) {
        self.poster
            .engine()
            .admin
            .clients
            .retire(&connection.session.client);
        if let Some(index) = connection.transcript {
            self.crew.record.borrow_mut().transcripts[index].left_at = Some(tick());
        }
    }

    fn depart(&mut self, connection: Connection) -> Option<(usize, Arc<Client>)> {
        let client = Arc::clone(&connection.session.client);
        if connection.session.has_traces() {
            connection.session.depart(&mut self.poster);
        }
        self.actions.push((connection.transcript?, Action::Leave));
        Some((connection.transcript?, client))
    }

    fn note_last_mail(&self, index: usize, client: &Client) {
        let mail = client.take_mail(Sequence(u64::MAX)).mail;
        let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
        transcript.replies.extend(
            mail.iter()
                .flat_map(|mail| parse(&[&[mail.kind], &mail.rest[..]].concat())),
        );
        transcript.was_served_last = client.activity.blocked_nanos.load(Relaxed) > 0;
        self.crew.unfinished.update(|count| count - 1);
    }
}

fn parse(mut bytes: &[u8]) -> Vec<Value> {
    let next = || {
        (!bytes.is_empty()).then(|| Value::read_from(&mut bytes).expect("replies should be whole"))
    };
    std::iter::from_fn(next).collect()
}

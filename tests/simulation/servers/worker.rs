//! Plays the runtime's part, and knows nothing of what commands mean. A sleeping worker moves only if
//! it is woken, has input or has something due, so a lost wake-up shows as a reply that never comes.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Receiver;
use shardine::engine::{Lanes, Poster};
use shardine::primitives::time::{Millis, Sequence};
use shardine::session::{Session, Share};
use shardine::state::clients::Client;
use support::Value;

use super::coverage::Event;
use super::crew::{Alarm, Connection, Crew, Message};
use super::fibers::{self, below, clock, one_in, tick};
use super::record::{Action, Place, Turn};

pub struct Worker {
    index: usize,
    crew: Rc<Crew>,
    poster: Poster,
    alarm: Arc<Alarm>,
    inbox: Receiver<Message>,
    has_mail: bool,
    connections: Vec<Connection>,
    /// The parts of the turn at hand, each with its steps.
    parts: Vec<(Range<usize>, Vec<Action>)>,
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
            parts: Vec::new(),
        }
    }

    pub fn run(mut self) {
        loop {
            self.has_mail |= self.poster.take_wakeup();
            if std::mem::take(&mut self.has_mail) {
                self.read_messages();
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
                    .fold(self.maintenance_due(), Millis::min);
                self.sleep(
                    Duration::from_millis(due.saturating_sub(clock() / 1000)),
                    Self::has_work,
                );
            }
        }
    }

    fn maintenance_due(&self) -> Millis {
        if self.crew.is_down.get() {
            Millis::MAX
        } else {
            self.poster.maintenance_due(clock() / 1000)
        }
    }

    fn has_work(&self) -> bool {
        self.maintenance_due() <= clock() / 1000
            || self
                .connections
                .iter()
                .any(|each| self.crew.is_down.get() || each.is_ready())
    }

    fn sleep(&self, patience: Duration, is_roused: fn(&Self) -> bool) {
        self.alarm.0.store(false, Relaxed);
        if self.poster.engine().wakeup(self.index).try_sleep() {
            fibers::wait(patience, || self.alarm.0.load(Relaxed) || is_roused(self));
        }
    }

    fn read_messages(&mut self) {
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
        while let Some(id) = self.poster.engine().server.clients.next_alert(self.index) {
            self.connections
                .iter_mut()
                .for_each(|each| each.is_alerted |= each.session.client.id == id);
        }
    }

    fn take_turn(&mut self) {
        let mut shares = Vec::new();
        let mut leaving = Vec::new();
        if self.maintenance_due() <= clock() / 1000 && one_in(2) {
            self.poster.add_maintenance();
            self.parts
                .push((0..self.poster.turn().0.plan.len(), Vec::new()));
        } else {
            fibers::rng().shuffle(&mut self.connections);
            let mut is_full = false;
            for mut connection in std::mem::take(&mut self.connections) {
                let is_served = !is_full && connection.is_ready() && !one_in(4);
                if is_served && connection.can_read() {
                    let bytes = connection.end.take(usize::MAX);
                    connection.has_ended = bytes.is_empty();
                    let activity = &connection.session.client.activity;
                    activity.input_bytes.add(bytes.len() as u64);
                    connection.session.input().extend(bytes);
                }
                if self.crew.is_down.get() || (is_served && connection.is_over()) {
                    self.retire(&connection);
                    leaving.push(connection);
                } else if is_served {
                    let (share, out) = self.gather(&mut connection);
                    is_full = share.ends_turn;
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
        let session = &mut connection.session;
        let mut out = Vec::new();
        connection.is_alerted = false;
        session.collect_early(&mut self.poster, &mut out);
        let taken = |session: &Session| session.client.activity.commands.total() as usize;
        let now = clock();
        let before = taken(session);
        let is_due = session.due() <= now / 1000;
        let first_step = self.poster.turn().0.plan.len();
        let share = session.gather(&mut self.poster, now);
        if let Some(index) = connection.transcript {
            let transcript = &mut self.crew.record.borrow_mut().transcripts[index];
            let commands = transcript
                .untaken
                .drain(..taken(session) - before)
                .map(|command| Action::Run(index, command));
            if is_due {
                self.parts.push((0..0, vec![Action::Timer(index)]));
            }
            self.parts
                .push((first_step..first_step + share.steps(), commands.collect()));
        }
        (share, out)
    }

    /// Posts the turn, and returns once it is committed.
    fn finish_turn(&mut self) {
        let mut posted_at = tick();
        let mut reading = None;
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
            self.has_mail |= self.poster.take_wakeup();
            if self.poster.help() && self.poster.commit() {
                break;
            }
            self.sleep(Duration::MAX, |_| false);
        }
        let actions = self.take_actions();
        let turn = self.poster.turn().0;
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

    /// Those of the finished turn, with the evictions that its log shows put in their places.
    fn take_actions(&mut self) -> Vec<Action> {
        let plan = &mut self.poster.turn().0.plan;
        let mut all = Vec::new();
        for (steps, mut actions) in self.parts.drain(..) {
            let commands = actions.len();
            plan.show_evictions(steps, |before, effect| {
                let record = parse(effect.request).remove(0);
                let key = record.as_items().unwrap()[1].as_str().unwrap();
                assert_eq!(record, Value::bulks(&["DEL", key]));
                Event::EvictionWithinPipeline.add((1..commands).contains(&before));
                let at = before + actions.len() - commands;
                actions.insert(at, Action::Evict(effect.db.index(), key.to_owned()));
            });
            all.append(&mut actions);
        }
        all
    }

    fn deliver(&mut self, mut connection: Connection, share: Share, mut out: Vec<u8>) {
        let release = self.poster.release();
        let session = &mut connection.session;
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
            let activity = &connection.session.client.activity;
            activity.output_bytes.add(sent as u64);
        }
        let session = &connection.session;
        connection.is_alerted |=
            session.client.has_pushes() || session.has_feed() || connection.is_over();
        self.connections.push(connection);
    }

    fn retire(&self, connection: &Connection) {
        self.poster
            .engine()
            .server
            .clients
            .retire(&connection.session.client);
        if let Some(index) = connection.transcript {
            let session = &connection.session;
            let is_held = session.is_void_if_input_ends() && !session.is_blocked();
            Event::HeldClientLeft.add(is_held && connection.has_ended);
            self.crew.record.borrow_mut().transcripts[index].left_at = Some(tick());
        }
    }

    fn depart(&mut self, connection: Connection) -> Option<(usize, Arc<Client>)> {
        let client = Arc::clone(&connection.session.client);
        if connection.session.has_traces() {
            connection.session.depart(&mut self.poster);
        }
        self.parts
            .push((0..0, vec![Action::Leave(connection.transcript?)]));
        Some((connection.transcript?, client))
    }

    fn note_last_mail(&self, index: usize, client: &Client) {
        let mail = client.take_pushes(Sequence(u64::MAX)).pushes;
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
    std::iter::from_fn(next).map(sort_maps).collect()
}

/// HGETALL promises no order.
fn sort_maps(value: Value) -> Value {
    match value {
        Value::Array(items) => Value::Array(items.into_iter().map(sort_maps).collect()),
        Value::Map(mut pairs) => {
            pairs.sort_by(|(a, _), (b, _)| a.as_bytes().cmp(&b.as_bytes()));
            Value::Map(pairs)
        }
        other => other,
    }
}

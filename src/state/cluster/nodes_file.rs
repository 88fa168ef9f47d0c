//! `nodes.conf` in Redis's format, whose lines are also those of CLUSTER NODES.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use super::{BusAddress, Node, NodeFlags, NodeId, SLOTS, SlotSet, View};
use crate::config::{ClusterSettings, is_plain_name};

const FLAG_NAMES: [(&str, NodeFlags); 8] = [
    ("myself", NodeFlags::MYSELF),
    ("master", NodeFlags::PRIMARY),
    ("slave", NodeFlags::REPLICA),
    ("fail?", NodeFlags::SUSPECTED),
    ("fail", NodeFlags::FAILED),
    ("handshake", NodeFlags::HANDSHAKE),
    ("noaddr", NodeFlags::NO_ADDRESS),
    ("nofailover", NodeFlags::NO_FAILOVER),
];

/// The variable that lists [`View::moved`]. Its name ends with the version of its form. Redis passes over it.
const MOVED_VARIABLE: &str = "shardineMovedSlots1";

/// Who reads a node's line.
#[derive(Clone, Copy)]
pub enum Reader {
    File,
    Client { is_encrypted: bool },
}

/// The state that `nodes.conf` keeps across a restart. Exactly one node has the flag `myself`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Saved {
    pub nodes: Vec<Node>,
    pub migrating: BTreeMap<u16, NodeId>,
    pub importing: BTreeMap<u16, NodeId>,
    pub moved: SlotSet,
    pub current_epoch: u64,
    pub last_vote_epoch: u64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Damage {
    pub line: usize,
    pub cause: &'static str,
}

impl View {
    pub fn to_file(&self) -> String {
        let members = self.nodes().filter(|node| !node.is(NodeFlags::HANDSHAKE));
        let lines = members.map(|node| self.describe(node, Reader::File) + "\n");
        let current = self.current_epoch();
        let last_vote = self.last_vote_epoch();
        let mut vars = format!("vars currentEpoch {current} lastVoteEpoch {last_vote}");
        if !self.moved().is_empty() {
            let ranges = self.moved().to_string().replace(' ', ",");
            _ = write!(vars, " {MOVED_VARIABLE} {ranges}");
        }
        lines.chain([vars + "\n"]).collect()
    }

    pub fn describe(&self, node: &Node, reader: Reader) -> String {
        let address = &node.address;
        let is_me = node.is(NodeFlags::MYSELF);
        let port = match reader {
            Reader::File => self.port_for(node, false),
            Reader::Client { is_encrypted } => self.port_for(node, is_encrypted),
        };
        let mut line = format!("{} {}:{port}@{}", node.id, address.ip, address.bus_port);
        if matches!(reader, Reader::File) {
            let tls_port = self.port_for(node, true);
            _ = write!(line, ",{},tls-port={tls_port}", node.hostname);
            if !node.human_name.is_empty() {
                _ = write!(line, ",nodename={}", node.human_name);
            }
            _ = write!(line, ",shard-id={}", node.shard);
        } else if !node.hostname.is_empty() {
            _ = write!(line, ",{}", node.hostname);
        }
        let flags = FLAG_NAMES.iter().filter(|(_, flag)| node.is(*flag));
        let flags = flags.map(|(name, _)| *name).collect::<Vec<_>>().join(",");
        let is_connected = is_me || node.outbound.is_some_and(|link| self.is_connected(link));
        _ = write!(
            line,
            " {} {} {} {} {} {}connected",
            if flags.is_empty() { "noflags" } else { &flags },
            node.primary.map_or("-".into(), |id| id.to_string()),
            node.pinged_at,
            node.answered_at,
            self.primary_or_self(node).config_epoch,
            if is_connected { "" } else { "dis" },
        );
        for range in node.slots.ranges() {
            _ = match range.into_inner() {
                (first, last) if first == last => write!(line, " {first}"),
                (first, last) => write!(line, " {first}-{last}"),
            };
        }
        if is_me {
            for (arrow, open) in [("->-", self.migrating()), ("-<-", self.importing())] {
                for (slot, id) in open {
                    _ = write!(line, " [{slot}{arrow}{id}]");
                }
            }
        }
        line
    }
}

type Parsed<T> = Result<T, &'static str>;

impl Saved {
    /// Returns `None` for a blank file. `is_encrypted` says whether the bus now uses TLS.
    pub fn parse(file: &[u8], is_encrypted: bool) -> Result<Option<Self>, Damage> {
        let mut saved = Self::default();
        let mut last_line = None;
        let mut has_vars = false;
        let mut ids = HashSet::new();
        let mut owned = SlotSet::default();
        for (line, text) in (1..).zip(file.split(|&byte| byte == b'\n')) {
            let damage = |cause| Damage { line, cause };
            let text = String::from_utf8_lossy(text);
            let words: Vec<_> = text.split_ascii_whitespace().collect();
            match &words[..] {
                [] => continue,
                ["vars", pairs @ ..] => {
                    has_vars = saved.read_vars(pairs).map(|()| true).map_err(damage)?
                }
                words => {
                    let node = saved.read_node(words, is_encrypted).map_err(damage)?;
                    if !ids.insert(node.id) {
                        return Err(damage("the node is listed twice"));
                    } else if !owned.within(&node.slots).is_empty() {
                        return Err(damage("a slot has two owners"));
                    } else if node
                        .flags
                        .contains(NodeFlags::MYSELF | NodeFlags::HANDSHAKE)
                    {
                        return Err(damage("this node is flagged as in a handshake"));
                    } else if node.is(NodeFlags::MYSELF) && saved.has_myself() {
                        return Err(damage("a second node is flagged myself"));
                    }
                    owned = owned.with(&node.slots);
                    saved.nodes.push(node);
                }
            }
            last_line = Some(line);
        }
        match last_line {
            Some(line) if !saved.has_myself() => Err(Damage {
                line,
                cause: "the file ends with no node flagged myself",
            }),
            Some(line) if !has_vars => Err(Damage {
                line,
                cause: "the file ends with no line of vars",
            }),
            _ => Ok(last_line.map(|_| saved)),
        }
    }

    fn has_myself(&self) -> bool {
        self.nodes.iter().any(|node| node.is(NodeFlags::MYSELF))
    }

    fn read_vars(&mut self, pairs: &[&str]) -> Parsed<()> {
        for pair in pairs.chunks(2) {
            match *pair {
                ["currentEpoch", epoch] => self.current_epoch = number(epoch)?,
                ["lastVoteEpoch", epoch] => self.last_vote_epoch = number(epoch)?,
                [MOVED_VARIABLE, ranges] => self.moved = SlotSet::parse(ranges.split(','))?,
                [_, _] => {}
                _ => return Err("a variable has no value"),
            }
        }
        Ok(())
    }

    fn read_node(&mut self, words: &[&str], is_encrypted: bool) -> Parsed<Node> {
        let [
            name,
            address,
            flags,
            primary,
            ping,
            pong,
            epoch,
            link,
            slots @ ..,
        ] = words
        else {
            return Err("a node needs at least 8 fields");
        };
        let mut node = Node::new(id(name)?, parse_flags(flags)?, BusAddress::default(), 0);
        read_address(&mut node, address, is_encrypted)?;
        node.primary = (*primary != "-").then(|| id(primary)).transpose()?;
        if node.primary == Some(node.id) || (node.primary.is_some() && node.is_primary()) {
            return Err("the node cannot be a replica of that one");
        }
        number::<u64>(ping).and(number::<u64>(pong))?;
        let epoch = number(epoch)?;
        // A replica's line shows its primary's epoch.
        node.config_epoch = if node.primary.is_some() { 0 } else { epoch };
        if !["connected", "disconnected"].contains(link) {
            return Err("the link is neither connected nor disconnected");
        }
        for open in slots.iter().filter_map(|word| word.strip_prefix('[')) {
            self.read_open_slot(open)?;
        }
        node.slots = SlotSet::parse(slots.iter().copied().filter(|it| !it.starts_with('[')))?;
        Ok(node)
    }

    fn read_open_slot(&mut self, text: &str) -> Parsed<()> {
        let text = text.strip_suffix(']').ok_or("a bracket is not closed")?;
        let (open, (number, peer)) = match (text.split_once("->-"), text.split_once("-<-")) {
            (Some(parts), _) => (&mut self.migrating, parts),
            (_, Some(parts)) => (&mut self.importing, parts),
            _ => return Err("an open slot has no direction"),
        };
        open.insert(slot(number)?, id(peer)?);
        Ok(())
    }
}

/// `ip:port@bus-port[,hostname[,field=value]...]`
fn read_address(node: &mut Node, text: &str, is_encrypted: bool) -> Parsed<()> {
    let mut parts = text.split(',');
    let socket = parts.next().unwrap_or_default();
    let (ip, ports) = socket.rsplit_once(':').ok_or("the address has no port")?;
    let address = &mut node.address;
    address.ip = plain(ip)?.into();
    (address.port, address.bus_port) = match ports.split_once('@') {
        Some((port, bus_port)) => (number(port)?, number(bus_port)?),
        None => (
            number(ports)?,
            number::<u16>(ports)?.wrapping_add(ClusterSettings::PORT_OFFSET),
        ),
    };
    node.hostname = plain(parts.next().unwrap_or_default())?.into();
    let mut plain_port = None;
    let mut tls_port = None;
    for part in parts {
        match part.split_once('=').ok_or("a field has no value")? {
            ("shard-id", shard) => node.shard = id(shard)?,
            ("nodename", name) => node.human_name = plain(name).unwrap_or_default().into(),
            ("tcp-port", port) => plain_port = Some(number(port)?),
            ("tls-port", port) => tls_port = Some(number(port)?),
            _ => {}
        }
    }
    // The port before the `@` is whichever of the plain and the TLS port has no field of its own. If neither
    // has, it is of the same kind as the bus.
    if plain_port.or(tls_port).is_some() {
        let mut ports = [plain_port, tls_port].map(|port| port.unwrap_or(address.port));
        ports.rotate_left(is_encrypted.into());
        [address.port, address.other_port] = ports;
    }
    Ok(())
}

fn parse_flags(text: &str) -> Parsed<NodeFlags> {
    let flag = |word| FLAG_NAMES.iter().find(|(name, _)| *name == word);
    let words = text.split(',').filter(|word| *word != "noflags");
    let flags = words.map(|word| flag(word).map(|found| found.1).ok_or("a flag is unknown"));
    flags.collect()
}

fn plain(name: &str) -> Parsed<&str> {
    let name = is_plain_name(name.as_bytes()).then_some(name);
    name.ok_or("a name has an invalid character")
}

fn id(text: &str) -> Parsed<NodeId> {
    NodeId::parse(text.as_bytes()).ok_or("an id is not 40 letters and digits")
}

fn number<T: std::str::FromStr>(text: &str) -> Parsed<T> {
    text.parse().or(Err("a number is invalid"))
}

fn slot(text: &str) -> Parsed<u16> {
    let slot = text.parse().ok().filter(|&slot| slot < SLOTS);
    slot.ok_or("a slot is invalid")
}

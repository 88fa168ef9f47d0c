//! The replica's handshake, from AUTH to the primary's choice between a partial sync and a full one.

use super::connection::PrimaryConnection;
use super::{Error, Link};
use crate::primitives::number::parse_int;
use crate::resp::ReplyLine;
use crate::state::clients::OWN_CAPABILITY;
use crate::state::replication::ReplId;

/// Valkey sends hashes with expiring fields only to a replica that claims at least this version.
const VALKEY_LEVEL: &[u8] = b"9.0.0";

#[derive(Clone, Copy)]
pub enum SyncKind {
    /// Holds the stream's current ID, if the primary gave one.
    Partial(Option<ReplId>),
    /// Holds the replication ID and offset of the snapshot that follows.
    Full(ReplId, u64),
}

pub fn refusal(command: &'static str, line: &[u8]) -> Error {
    Error::Refused(command, line.escape_ascii().to_string().replace("\\'", "'"))
}

impl Link {
    /// On a cluster node, checks that the server at this address is still its primary. Syncing from a new,
    /// empty node would wipe the data that this replica needs for a failover.
    fn check_identity(&self, connection: &mut PrimaryConnection) -> Result<(), Error> {
        let membership = self.server().membership.get();
        let Some(expected) = membership.and_then(|membership| membership.view().myself().primary)
        else {
            return Ok(());
        };
        connection.send(&[b"CLUSTER", b"MYID"])?;
        // The replication user may lack permission for this command. Then the check is skipped.
        let has_answered = matches!(
            ReplyLine::parse(&connection.line()?),
            Ok(ReplyLine::Bulk(_))
        );
        let id = has_answered.then(|| connection.line()).transpose()?;
        match id.filter(|id| *id != expected.to_string().as_bytes()) {
            Some(_) => Err(refusal("CLUSTER MYID", b"it is not this node's primary")),
            None => Ok(()),
        }
    }

    pub(super) fn handshake(
        &self,
        connection: &mut PrimaryConnection,
        is_handing_over: bool,
        needs_full_sync: bool,
    ) -> Result<SyncKind, Error> {
        let config = self.server().config.current();
        let settings = &config.replication;
        if !settings.password.is_empty() {
            match &settings.user[..] {
                [] => connection.send(&[b"AUTH", &settings.password])?,
                user => connection.send(&[b"AUTH", user, &settings.password])?,
            }
            let line = connection.line()?;
            if !matches!(ReplyLine::parse(&line), Ok(ReplyLine::Status(_))) {
                return Err(refusal("AUTH", &line));
            }
        }
        self.check_identity(connection)?;
        let own_port = match config.tls.for_replication && config.tls.port != 0 {
            true => config.tls.port,
            false => config.port,
        };
        let port = Some(settings.announced_port)
            .filter(|&port| port != 0)
            .unwrap_or(own_port)
            .to_string();
        let mut greetings: Vec<Vec<&[u8]>> = vec![
            vec![b"REPLCONF", b"listening-port", port.as_bytes()],
            vec![
                b"REPLCONF",
                b"capa",
                b"eof",
                b"capa",
                b"psync2",
                b"capa",
                OWN_CAPABILITY.as_bytes(),
            ],
            vec![b"REPLCONF", b"version", VALKEY_LEVEL],
        ];
        if !settings.announced_host.is_empty() {
            greetings.push(vec![b"REPLCONF", b"ip-address", &settings.announced_host]);
        }
        let node_id = (self.server().membership.get()).map(|it| it.view().myself().id.to_string());
        if let Some(id) = &node_id {
            greetings.push(vec![b"REPLCONF", b"set-cluster-node-id", id.as_bytes()]);
        }
        greetings
            .iter()
            .try_for_each(|words| connection.send(words))?;
        // Errors are ignored. A primary need not know every option, and one that refuses this replica will
        // refuse PSYNC too.
        greetings
            .iter()
            .try_for_each(|_| connection.line().map(drop))?;

        let mark = self.server().replication.state().history.mark();
        let mark = mark.filter(|_| !needs_full_sync);
        let (id, next) = mark.map_or(("?".into(), "-1".into()), |mark| {
            (mark.id.to_string(), (mark.offset + 1).to_string())
        });
        let words = [b"PSYNC", id.as_bytes(), next.as_bytes(), b"FAILOVER"];
        connection.send(&words[..3 + usize::from(is_handing_over)])?;
        let line = connection.line()?;
        let Ok(ReplyLine::Status(status)) = ReplyLine::parse(&line) else {
            return Err(refusal("PSYNC", &line));
        };
        let answer = match status.split(|&byte| byte == b' ').collect::<Vec<_>>()[..] {
            [b"CONTINUE"] => mark.map(|_| SyncKind::Partial(None)),
            [b"CONTINUE", id] => mark
                .and(ReplId::parse(id))
                .map(|id| SyncKind::Partial(Some(id))),
            [b"FULLRESYNC", id, offset] => {
                let offset = parse_int(offset).and_then(|offset| offset.try_into().ok());
                ReplId::parse(id)
                    .zip(offset)
                    .map(|(id, offset)| SyncKind::Full(id, offset))
            }
            _ => None,
        };
        answer.ok_or_else(|| refusal("PSYNC", &line))
    }
}

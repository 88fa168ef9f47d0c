//! Answers SYNC and PSYNC: a replica either resumes from the backlog, or is queued for a snapshot.

use super::ControlThread;
use crate::resp::Error;
use crate::state::control::Resync;
use crate::state::replication::{Failover, LinkStage, ReplId, ReplicationState, Stage};

impl ControlThread {
    pub(super) fn resync(
        &mut self,
        Resync {
            deferred,
            from,
            is_handover,
        }: Resync,
    ) {
        if let Err(error) = self.check_resync(from.map(|(id, _)| id), is_handover) {
            return self.answer(Some(deferred), |_| Err(error));
        }
        let clients = &self.engine.server.clients;
        let counts = &self.replication().counts;
        self.replication().change(|state| {
            let id = state.history.id();
            let greeting = deferred.client.peer.greet(|it| it.clone());
            let offset = from.filter(|&(id, offset)| state.history.can_resume(id, offset));
            let resumed = offset.map(|(followed, offset)| {
                let checked = match followed == id {
                    true => Ok(()),
                    false => self.replication().check_new_primary(&greeting),
                };
                (
                    offset,
                    checked.and_then(|()| state.check_backlog(&greeting, offset)),
                )
            });
            let follower = state.followers.attach(&deferred.client, self.now());
            follower.compatibility.has_our_data =
                from.is_some_and(|(id, _)| state.history.descends_from(id));
            let name = follower.name();
            if let Some(sign) = greeting.age_warning(&self.config.replication) {
                tracing::warn!(
                    "Replica {name} {sign}. Only Redis 7.2 or later can load shardine's snapshots"
                );
            }
            let Some((offset, Ok(compatibility))) = resumed else {
                match resumed {
                    Some((_, Err(reason))) => {
                        tracing::warn!("Replica {name} needs a full sync: {reason}")
                    }
                    _ => tracing::info!("Replica {name} needs a full sync"),
                }
                counts.full_syncs.add(1);
                return counts.refused_partial_syncs.add(from.is_some().into());
            };
            tracing::info!("Replica {name} resumes from offset {offset}");
            counts.partial_syncs.add(1);
            follower.stage = Stage::Online;
            follower.cursor = Some(offset);
            follower.compatibility = compatibility;
            match follower.greeting.takes_new_id {
                true => follower.send(format!("+CONTINUE {id}\r\n"), clients),
                false => follower.send("+CONTINUE\r\n", clients),
            }
        });
        deferred.waive(clients);
    }

    fn check_resync(&mut self, from: Option<ReplId>, is_handover: bool) -> Result<(), Error> {
        if is_handover {
            match &*self.replication().state() {
                ReplicationState { upstream: None, .. } => {
                    return Err(Error::new("ERR PSYNC FAILOVER can't be sent to a master."));
                }
                state if from != Some(state.history.id()) => {
                    return Err(Error::new(
                        "ERR PSYNC FAILOVER replid must match my replid.",
                    ));
                }
                _ => {}
            }
            self.set_primary(None);
        }
        self.follow_role();
        let state = self.replication().state();
        if state.failover != Failover::None {
            return Err(Error::new("NOMASTERLINK Can't SYNC while failing over"));
        }
        match state
            .upstream
            .as_ref()
            .is_some_and(|upstream| upstream.stage != LinkStage::Connected)
        {
            true => Err(Error::new(
                "NOMASTERLINK Can't SYNC while not connected with my master",
            )),
            false => Ok(()),
        }
    }
}

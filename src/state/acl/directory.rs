//! The users by name, and each client's user. Logging in and changing a user both hold the same lock, so no
//! client is left with a user that has been replaced.

use std::sync::Arc;

use super::log::AclLog;
use crate::catalog::Topic;
use crate::config::users::{DEFAULT_USER, NewChannels, User, Users};
use crate::primitives::sync::{Mutex, lock};
use crate::state::clients::{Client, Clients};
use crate::store::compression::{Audiences, Library};

pub struct Acl {
    pub log: AclLog,
    /// The default user is always among them.
    users: Mutex<Users>,
    /// They must not mix the values of keys that different users may read.
    dictionaries: Arc<Library>,
}

impl Acl {
    pub fn new(users: Users, dictionaries: Arc<Library>) -> Self {
        dictionaries.set_audiences(audiences(&users));
        Self {
            dictionaries,
            log: AclLog::default(),
            users: Mutex::new(users),
        }
    }

    pub fn users(&self) -> Users {
        lock(&self.users).clone()
    }

    pub fn find(&self, name: &[u8]) -> Option<Arc<User>> {
        lock(&self.users).get(name).cloned()
    }

    pub fn default_user(&self) -> Arc<User> {
        Arc::clone(&lock(&self.users)[DEFAULT_USER])
    }

    /// Gives a new or reset client the default user.
    pub fn greet(&self, clients: &Clients, client: &Client) {
        clients.charge_user(client);
        let users = lock(&self.users);
        let user = &users[DEFAULT_USER];
        client.set_user(Arc::clone(user));
        client.set_authenticated(user.is_open());
    }

    /// Logs the client in if the user exists, is enabled and passes `test`. Returns whether it did.
    pub fn log_in(
        &self,
        clients: &Clients,
        client: &Client,
        name: &[u8],
        test: impl Fn(&User) -> bool,
    ) -> bool {
        let users = lock(&self.users);
        let Some(user) = users.get(name).filter(|user| test(user) && user.is_on()) else {
            return false;
        };
        clients.charge_user(client);
        client.set_user(Arc::clone(user));
        client.set_authenticated(true);
        true
    }

    /// Logs in another node of the cluster, which has given the cluster's secret.
    pub fn log_in_node(&self, clients: &Clients, client: &Client) {
        let _users = lock(&self.users);
        clients.charge_user(client);
        client.set_user(Arc::new(User::internal()));
        client.set_authenticated(true);
    }

    /// Replaces the default user's passwords.
    pub fn require_password(&self, clients: &Clients, password: &[u8]) {
        let user = User::clone(&self.default_user()).with_requirepass(password);
        self.change(clients, None, |users| {
            users.insert(DEFAULT_USER.to_vec(), Arc::new(user));
        });
    }

    /// Changes the users. The calling thread holds all shards. A client is disconnected if its user is deleted,
    /// or loses a channel that the client subscribes to. If that client is `caller`, it gets its replies first.
    pub fn change<T>(
        &self,
        clients: &Clients,
        caller: Option<&Client>,
        change: impl FnOnce(&mut Users) -> T,
    ) -> T {
        let mut users = lock(&self.users);
        let outcome = change(&mut users);
        self.dictionaries.set_audiences(audiences(&users));
        for client in clients.all() {
            let old = client.user();
            let may_stay = match users.get(old.name()) {
                Some(new) if Arc::ptr_eq(new, &old) => true,
                None if client.is_internal() => true,
                Some(new) => {
                    client.set_user(Arc::clone(new));
                    may_keep_listening(new, &client, clients)
                }
                None => {
                    client.set_user(Arc::new(User::new(old.name(), NewChannels::None)));
                    false
                }
            };
            match caller {
                _ if may_stay => {}
                Some(caller) => clients.close_for(caller, &client),
                None => clients.kill(&client),
            }
        }
        clients.forget_users(|name| users.contains_key(name));
        outcome
    }
}

fn audiences(users: &Users) -> Audiences {
    Audiences::new(users.values().flat_map(|user| user.key_patterns()))
}

fn may_keep_listening(user: &User, client: &Client, clients: &Clients) -> bool {
    Topic::ALL.into_iter().all(|topic| {
        let names = clients.broker().subscriptions_of(topic, client);
        names.iter().all(|name| user.may_listen_to(topic, name))
    })
}

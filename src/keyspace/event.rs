//! What a change is called, in the words of Redis's keyspace notifications.

bitflags::bitflags! {
    /// The classes that `notify-keyspace-events` chooses between.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct EventClass: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const STREAM = 1 << 6;
        const EXPIRED = 1 << 7;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: EventClass,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const EXPIRED: Self = Self::new(EventClass::EXPIRED, "expired");
    /// For a change that Redis announces with no event.
    pub const NONE: Self = Self::new(EventClass::empty(), "");

    const fn new(class: EventClass, name: &'static str) -> Self {
        Self { class, name }
    }

    pub const fn generic(name: &'static str) -> Self {
        Self::new(EventClass::GENERIC, name)
    }

    pub const fn string(name: &'static str) -> Self {
        Self::new(EventClass::STRING, name)
    }

    pub const fn list(name: &'static str) -> Self {
        Self::new(EventClass::LIST, name)
    }

    pub const fn set(name: &'static str) -> Self {
        Self::new(EventClass::SET, name)
    }

    pub const fn hash(name: &'static str) -> Self {
        Self::new(EventClass::HASH, name)
    }

    pub const fn sorted_set(name: &'static str) -> Self {
        Self::new(EventClass::SORTED_SET, name)
    }

    pub const fn stream(name: &'static str) -> Self {
        Self::new(EventClass::STREAM, name)
    }
}

//! Who is signed in. Credentials stay in this process, and a cookie holds only a random id.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;

use super::new_secret;
use crate::time::Timestamp;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_SESSIONS: NonZeroUsize = NonZeroUsize::new(2000).unwrap();
/// Keeps one user from pushing out the sessions of all others.
const MAX_SESSIONS_OF_USER: usize = 20;

struct Session<T> {
    user: String,
    start: Timestamp,
    credentials: Arc<T>,
}

pub struct Sessions<T>(Mutex<LruCache<String, Session<T>>>);

impl<T> Sessions<T> {
    pub fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_SESSIONS)))
    }

    /// Gives the new session's id. At a limit, the oldest session makes way.
    pub fn begin(&self, user: &str, credentials: T, now: Timestamp) -> String {
        let mut sessions = self.0.lock();
        let mut of_user = sessions.iter().filter(|(_, session)| session.user == user);
        if let Some((oldest, _)) = of_user.nth(MAX_SESSIONS_OF_USER - 1) {
            let oldest = oldest.clone();
            sessions.pop(&oldest);
        }
        let session = Session {
            user: user.into(),
            start: now,
            credentials: credentials.into(),
        };
        let id = new_secret();
        sessions.put(id.clone(), session);
        id
    }

    pub fn find(&self, id: &str, now: Timestamp) -> Option<Arc<T>> {
        let sessions = self.0.lock();
        let session = sessions
            .peek(id)
            .filter(|session| now < session.start + LIFETIME)?;
        Some(Arc::clone(&session.credentials))
    }

    pub fn end(&self, id: &str) {
        self.0.lock().pop(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: usize) -> Timestamp {
        Timestamp::default() + Duration::from_secs(seconds as u64)
    }

    #[test]
    fn a_session_ends_after_its_lifetime() {
        let sessions = Sessions::new();
        let id = sessions.begin("first", (), at(0));
        assert!(sessions.find(&id, at(12 * 3600 - 1)).is_some());
        assert!(sessions.find(&id, at(12 * 3600)).is_none());
    }

    #[test]
    fn a_user_who_keeps_signing_in_pushes_out_only_their_own_sessions() {
        let sessions = Sessions::new();
        const MAX_SESSIONS: usize = super::MAX_SESSIONS.get();
        let other = sessions.begin("other", (), at(0));
        let ids: Vec<_> = (1..=MAX_SESSIONS)
            .map(|n| sessions.begin("busy", (), at(n)))
            .collect();
        let is_kept = |id: &&String| sessions.find(id, at(MAX_SESSIONS)).is_some();
        assert!(is_kept(&&other));
        assert!(
            ids.iter()
                .filter(is_kept)
                .eq(&ids[MAX_SESSIONS - MAX_SESSIONS_OF_USER..])
        );
    }
}

//! Lets one list run right behind another.

use crate::core::model::Key;
use tokio::sync::watch;

/// How far an informer's first list has come. Lists are sorted by key, so another can run right
/// behind it, knowing for each object what the first had to say.
#[derive(Clone, Default)]
pub struct ListProgress(watch::Sender<Progress>);

#[derive(Default, PartialEq, PartialOrd)]
enum Progress {
    #[default]
    Closed,
    UpTo(Key),
    Open,
}

impl ListProgress {
    pub fn advance(&self, key: Key) {
        self.reach(Progress::UpTo(key));
    }

    /// Lets everyone who waits go on, now and later.
    pub fn open(&self) {
        self.reach(Progress::Open);
    }

    fn reach(&self, reached: Progress) {
        if *self.0.borrow() < reached {
            self.0.send_replace(reached);
        }
    }

    pub async fn wait_past(&self, key: &Key) {
        let wanted = Progress::UpTo(key.clone());
        if *self.0.borrow() < wanted {
            let _ = self.0.subscribe().wait_for(|progress| *progress >= wanted).await;
        }
    }
}

//! MySQL and MariaDB: the greeting, a login and, under a role, one query.
//!
//! They block a host that has broken off 100 handshakes since its last login, and do not count a wrong password.
//! So every handshake is taken to its end, if need be as a user without a password, and after the probe's timeout.

mod packets;
mod plugins;

use super::{
    destination::Destination,
    reported_role::ReportedRole,
    session::{Account, NOBODY, Session},
    stream::Stream,
    wire::Wire,
};
use crate::{
    backends::{connection::Connection, failed::Failed},
    core::model::{ProbeResult, Role},
};
use futures::future::BoxFuture;
use packets::{Challenge, EOF, Greeting, MORE_DATA, NOT_MYSQL, OK, Packets};
use std::{net::IpAddr, time::Duration};
use tokio::{runtime::Handle, sync::Semaphore, time::timeout};

const COM_QUIT: u8 = 1;
const COM_QUERY: u8 = 3;
const ROLE_QUERY: &str = "SELECT @@global.read_only, @@global.innodb_read_only";
/// What `caching_sha2_password` and its client say to each other.
const PUBLIC_KEY_REQUEST: u8 = 2;
const IS_CACHED: u8 = 3;
const IS_NOT_CACHED: u8 = 4;
/// A server tries each plugin of the account in turn.
const MAX_LOGIN_STEPS: usize = 8;

/// How long a handshake may go on after its probe has ended. A server gives up after that time too.
const OVERTIME: Duration = Duration::from_secs(10);
/// Their sockets no longer count among those of the probes, so there may be only a few.
static IN_OVERTIME: Semaphore = Semaphore::const_new(32);

pub async fn check(destination: &Destination<'_>, role: Option<Role>, session: Session) -> Result<ProbeResult, Failed> {
    session.account(role.is_some())?;
    let connection = Connection::open(destination.address).await?;
    let (host, ip) = (destination.host.map(String::from), destination.address.ip());
    let exchange = async move { exchange(connection, host.as_deref(), ip, role, &session).await };
    let mut unfinished = Unfinished(None);
    let outcome = unfinished.0.insert(Box::pin(exchange)).await;
    unfinished.0 = None;
    outcome
}

/// An exchange that goes on by itself if its probe is dropped.
struct Unfinished(Option<BoxFuture<'static, Result<ProbeResult, Failed>>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(exchange), Ok(permit), Ok(runtime)) =
            (self.0.take(), IN_OVERTIME.try_acquire(), Handle::try_current())
        {
            runtime.spawn(async move {
                let _permit = permit;
                let _ = timeout(OVERTIME, exchange).await;
            });
        }
    }
}

async fn exchange(
    mut connection: Connection,
    host: Option<&str>,
    ip: IpAddr,
    role: Option<Role>,
    session: &Session,
) -> Result<ProbeResult, Failed> {
    let mut packets = Packets {
        wire: Wire::new(Stream::Plain(&mut connection)),
        sequence: 0,
    };
    let greeting = Greeting::parse(&packets.receive().await?).ok_or(NOT_MYSQL)?;
    let mut distrust: Option<Failed> = None;
    match &session.tls {
        Some(tls) if greeting.offers_tls => {
            packets.send(&packets::response_head(true)).await;
            let sequence = packets.sequence;
            drop(packets);
            let stream;
            (stream, distrust) = tls.handshake_to_the_end(&mut connection, host, ip).await?;
            let wire = Wire::new(stream);
            packets = Packets { wire, sequence };
        }
        Some(_) => distrust = Some(Failed::Answered("the server does not offer TLS".into())),
        None => {}
    }
    let account = session.account(role.is_some())?.filter(|_| distrust.is_none());
    let logged_in = log_in(&mut packets, greeting.challenge, account).await;
    let is_logged_in = logged_in.is_ok();
    let outcome = match (distrust, account, role) {
        (Some(failed), _, _) => Err(failed),
        (None, None, _) => Ok(ProbeResult::Pass),
        (None, Some(_), Some(role)) if is_logged_in => reported_role(&mut packets).await.and_then(|it| it.judge(role)),
        (None, Some(_), _) => logged_in.map(|()| ProbeResult::Pass),
    };
    if is_logged_in {
        packets.send_command(&[COM_QUIT]).await;
    }
    packets.wire.hang_up().await;
    outcome
}

async fn log_in(
    packets: &mut Packets<'_>,
    mut challenge: Challenge,
    account: Option<Account<'_>>,
) -> Result<(), Failed> {
    let has_tls = packets.wire.has_tls();
    let password = account.map_or("", |account| account.login.password());
    // The greeting names only the server's default, and the server switches if the account has another.
    if challenge.plugin != plugins::CACHING_SHA2 {
        challenge.plugin = plugins::NATIVE.into();
    }
    let user = account.map_or(NOBODY, |account| account.username);
    let proof = plugins::prove(&challenge, password, has_tls)?;
    packets
        .send(&packets::response(has_tls, user, &challenge.plugin, &proof))
        .await;

    // Why we have declined to answer. It says more than the refusal that follows.
    let mut obstacle: Option<Failed> = None;
    for _ in 0..MAX_LOGIN_STEPS {
        let packet = packets
            .receive()
            .await
            .map_err(|refusal| obstacle.take().unwrap_or(refusal))?;
        let is_caching = challenge.plugin == plugins::CACHING_SHA2;
        let answer = match (&packet[..], account) {
            ([OK, ..], _) => return Ok(()),
            ([EOF, switch @ ..], _) => {
                challenge = Challenge::of_switch(switch);
                plugins::prove(&challenge, password, has_tls)
            }
            ([MORE_DATA, IS_CACHED], _) if is_caching => continue,
            ([MORE_DATA, IS_NOT_CACHED], _) if is_caching && has_tls => Ok(plugins::in_the_clear(password)),
            ([MORE_DATA, IS_NOT_CACHED], _) if is_caching => Ok(vec![PUBLIC_KEY_REQUEST]),
            ([MORE_DATA, key @ ..], Some(Account { login, .. })) if is_caching => {
                let (owned, nonce, key) = (login.clone(), challenge.nonce.clone(), key.to_vec());
                login
                    .compute(move || plugins::encrypt(owned.password(), &nonce, &key))
                    .await
                    .flatten()
            }
            _ => Err(NOT_MYSQL),
        };
        let answer = answer.unwrap_or_else(|failed| {
            obstacle = Some(failed);
            plugins::decline(&challenge)
        });
        packets.send(&answer).await;
    }
    Err(NOT_MYSQL)
}

async fn reported_role(packets: &mut Packets<'_>) -> Result<ReportedRole, Failed> {
    packets
        .send_command(&[&[COM_QUERY], ROLE_QUERY.as_bytes()].concat())
        .await;
    // The columns are described first.
    while packets.receive().await?.first() != Some(&EOF) {}
    let row = packets.receive().await?;
    packets.receive().await?;
    let (length, rest) = row.split_first().ok_or(NOT_MYSQL)?;
    let (read_only, rest) = rest.split_at_checked((*length).into()).ok_or(NOT_MYSQL)?;
    let innodb_read_only = rest.get(1..).ok_or(NOT_MYSQL)?;
    Ok(match (read_only, innodb_read_only) {
        (b"0" | b"OFF", b"0" | b"OFF") => ReportedRole::Primary("it is writable, so it is a primary"),
        _ => ReportedRole::Replica("it is read-only, so it is a replica"),
    })
}

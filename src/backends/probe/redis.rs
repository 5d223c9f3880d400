//! Redis and Valkey: `AUTH` if there is a login, `PING`, and `INFO replication` under a role.

use super::{destination::Destination, reported_role::ReportedRole, session::Session, wire::Wire};
use crate::{
    backends::{
        connection::Connection,
        failed::{Cause, Failed},
    },
    core::model::{ProbeResult, Role},
};
use bytes::BytesMut;

const LINK_DOWN: &str = "it is a replica whose link to the master is down";
const NOT_REDIS: Failed = Failed::Answered(Cause::Borrowed("the reply is not that of Redis"));
const NO_LOGIN: Failed = Failed::Login(Cause::Borrowed(
    "the server wants a login, so give the probe a Secret with a password",
));

pub async fn check(destination: &Destination<'_>, role: Option<Role>, session: Session) -> Result<ProbeResult, Failed> {
    let mut connection = Connection::open(destination.address).await?;
    let mut wire = Wire::new(session.secure(&mut connection, destination).await?);
    let outcome = ask(&mut wire, role, &session).await;
    wire.hang_up().await;
    outcome
}

async fn ask(wire: &mut Wire<'_>, role: Option<Role>, session: &Session) -> Result<ProbeResult, Failed> {
    let login = session.login.as_ref().filter(|login| login.has_account());
    let mut commands: Vec<u8> = Vec::new();
    if let Some(login) = login {
        match &login.username {
            Some(username) => push_command(&mut commands, &["AUTH", username, login.password()]),
            None => push_command(&mut commands, &["AUTH", login.password()]),
        }
    }
    push_command(&mut commands, &["PING"]);
    if role.is_some() {
        push_command(&mut commands, &["INFO", "replication"]);
    }
    wire.send(&commands).await;

    if login.is_some() {
        read_reply(wire).await?;
    }
    match read_reply(wire).await {
        Ok(reply) if reply == "PONG" => {}
        Ok(_) => return Err(NOT_REDIS),
        // That is all that a server with a password tells a stranger.
        Err(failed) if failed == NO_LOGIN && role.is_none() => {}
        Err(failed) => return Err(failed),
    }
    match role {
        Some(role) => reported_role(&read_reply(wire).await?)?.judge(role),
        None => Ok(ProbeResult::Pass),
    }
}

fn push_command(commands: &mut Vec<u8>, words: &[&str]) {
    commands.extend(format!("*{}\r\n", words.len()).bytes());
    for word in words {
        commands.extend(format!("${}\r\n{word}\r\n", word.len()).bytes());
    }
}

/// Returns a simple string or a bulk string.
async fn read_reply(wire: &mut Wire<'_>) -> Result<BytesMut, Failed> {
    if !matches!(wire.peek(1).await?, b"+" | b"-" | b"$") {
        return Err(NOT_REDIS);
    }
    let line = wire.take_line().await?;
    match line.trim_ascii_end() {
        [b'+', text @ ..] => Ok(text.into()),
        [b'-', error @ ..] => Err(failure(error)),
        [b'$', digits @ ..] => {
            let length: Option<usize> = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            let text = wire.take(length.ok_or(NOT_REDIS)?).await?;
            wire.take(2).await?;
            Ok(text)
        }
        _ => Err(NOT_REDIS),
    }
}

fn failure(error: &[u8]) -> Failed {
    let is = |starts: &[&str]| starts.iter().any(|start| error.starts_with(start.as_bytes()));
    let answered = |cause: &'static str| Failed::Answered(cause.into());
    match error {
        _ if is(&["NOAUTH"]) => NO_LOGIN,
        _ if is(&["WRONGPASS", "ERR invalid password", "ERR wrong number of arguments"]) => {
            Failed::Login("the server refuses the login".into())
        }
        _ if is(&["ERR AUTH", "ERR Client sent AUTH"]) => {
            Failed::Login("the server has no password, and the Secret has one".into())
        }
        _ if is(&["NOPERM"]) => Failed::Login("the user may not run PING or INFO".into()),
        _ if is(&["LOADING"]) => answered("it is loading its data"),
        _ if is(&["MASTERDOWN"]) => answered(LINK_DOWN),
        _ if is(&["BUSY"]) => answered("it is busy with a script"),
        _ if is(&["MISCONF"]) => answered("it cannot save its data, and takes no writes"),
        _ if is(&["DENIED"]) => answered("it is in protected mode"),
        _ if is(&["ERR max number of clients"]) => answered("it has too many connections"),
        _ => answered("it answers with an error"),
    }
}

fn reported_role(info: &[u8]) -> Result<ReportedRole, Failed> {
    let has = |wanted: &str| {
        info.split(|byte| *byte == b'\n')
            .any(|line| line.trim_ascii() == wanted.as_bytes())
    };
    if has("role:master") {
        Ok(ReportedRole::Primary("it is the master"))
    } else if !has("role:slave") {
        Err(Failed::Answered("it is neither a master nor a replica".into()))
    } else if has("master_link_status:up") {
        Ok(ReportedRole::Replica("it is a replica"))
    } else {
        Err(Failed::Answered(LINK_DOWN.into()))
    }
}

//! PostgreSQL: the judgement of `pg_isready`, or a login and, under a role, one query.

mod scram;

use super::{
    destination::Destination,
    reported_role::ReportedRole,
    session::{Account, NOBODY, Session},
    stream::Stream,
    wire::Wire,
};
use crate::{
    backends::{
        connection::Connection,
        failed::{Cause, Failed},
    },
    core::model::{ProbeResult, Role},
};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::{
    authentication::md5_hash,
    message::{
        backend::{ErrorResponseBody, Message},
        frontend,
    },
};
use scram::Scram;
use std::io;

const ROLE_QUERY: &str =
    "SELECT pg_catalog.pg_is_in_recovery()::text || ' ' || pg_catalog.current_setting('transaction_read_only')";
/// A message follows a byte for its type and four for its length, which counts itself.
const PREFIX: usize = 5;
const CANNOT_CONNECT_NOW: &[u8] = b"57P03";
const NOT_POSTGRES: Failed = Failed::Answered(Cause::Borrowed("the reply is not that of PostgreSQL"));

pub async fn check(
    destination: &Destination<'_>,
    database: &str,
    role: Option<Role>,
    session: Session,
) -> Result<ProbeResult, Failed> {
    let account = session.account(role.is_some())?;
    let mut connection = Connection::open(destination.address).await?;
    if session.tls.is_some() {
        ask_for_tls(Wire::new(Stream::Plain(&mut connection))).await?;
    }
    let mut client = Client(Wire::new(session.secure(&mut connection, destination).await?));
    let outcome = client.ask(account, database, role).await;
    client.0.hang_up().await;
    outcome
}

/// Whatever else has come before the handshake is dropped with the wire.
async fn ask_for_tls(mut wire: Wire<'_>) -> Result<(), Failed> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    wire.send(&request).await;
    match &*wire.take(1).await? {
        b"S" => Ok(()),
        b"N" => {
            wire.hang_up().await;
            Err(Failed::Answered("the server does not offer TLS".into()))
        }
        _ => Err(NOT_POSTGRES),
    }
}

struct Client<'a>(Wire<'a>);

impl Client<'_> {
    async fn ask(
        &mut self,
        account: Option<Account<'_>>,
        database: &str,
        role: Option<Role>,
    ) -> Result<ProbeResult, Failed> {
        let user = account.map_or(NOBODY, |account| account.username);
        let parameters = [("user", user), ("database", database), ("application_name", NOBODY)];
        self.send(|into| frontend::startup_message(parameters, into)).await?;
        let Some(account) = account else {
            return self.accepts_connections().await.map(|()| ProbeResult::Pass);
        };
        self.log_in(account).await?;
        while !matches!(self.expect().await?, Message::ReadyForQuery(_)) {}
        let outcome = match role {
            Some(role) => self
                .reported_role()
                .await
                .and_then(|reported_role| reported_role.judge(role)),
            None => Ok(ProbeResult::Pass),
        };
        self.terminate().await;
        outcome
    }

    /// As for `pg_isready`, a server that asks for a password or refuses the user is up.
    async fn accepts_connections(&mut self) -> Result<(), Failed> {
        if !matches!(self.0.peek(1).await?, b"R" | b"E") {
            return Err(NOT_POSTGRES);
        }
        loop {
            match self.receive().await? {
                Message::ErrorResponse(error) if state_of(&error) == CANNOT_CONNECT_NOW => return Err(failure(&error)),
                Message::AuthenticationOk | Message::ParameterStatus(_) | Message::BackendKeyData(_) => {}
                Message::ReadyForQuery(_) => {
                    self.terminate().await;
                    return Ok(());
                }
                _ => return Ok(()),
            }
        }
    }

    async fn log_in(&mut self, Account { username, login }: Account<'_>) -> Result<(), Failed> {
        let password = login.password().as_bytes();
        match self.expect().await? {
            Message::AuthenticationOk => return Ok(()),
            Message::AuthenticationCleartextPassword if !self.0.has_tls() => {
                return Err(Failed::Login(
                    "the server asks for the password in the clear, which takes tls".into(),
                ));
            }
            Message::AuthenticationCleartextPassword => {
                self.send(|into| frontend::password_message(password, into)).await?;
            }
            Message::AuthenticationMd5Password(challenge) => {
                let hash = md5_hash(username.as_bytes(), password, challenge.salt());
                self.send(|into| frontend::password_message(hash.as_bytes(), into))
                    .await?;
            }
            Message::AuthenticationSasl(offer)
                if offer.mechanisms().any(|it| Ok(it == scram::MECHANISM)).unwrap_or(false) =>
            {
                let scram = Scram::new()?;
                let first = scram.first_message();
                self.send(|into| frontend::sasl_initial_response(scram::MECHANISM, first.as_bytes(), into))
                    .await?;
                let Message::AuthenticationSaslContinue(challenge) = self.expect().await? else {
                    return Err(NOT_POSTGRES);
                };
                let (answer, proof) = scram.answer(challenge.data(), login).await?;
                self.send(|into| frontend::sasl_response(answer.as_bytes(), into))
                    .await?;
                let Message::AuthenticationSaslFinal(signature) = self.expect().await? else {
                    return Err(NOT_POSTGRES);
                };
                proof.verify(signature.data())?;
            }
            Message::AuthenticationSasl(_) | Message::AuthenticationGss | Message::AuthenticationSspi => {
                return Err(Failed::Login(
                    "the server asks for a kind of login that is not supported".into(),
                ));
            }
            _ => return Err(NOT_POSTGRES),
        }
        match self.expect().await? {
            Message::AuthenticationOk => Ok(()),
            _ => Err(NOT_POSTGRES),
        }
    }

    async fn reported_role(&mut self) -> Result<ReportedRole, Failed> {
        self.send(|into| frontend::query(ROLE_QUERY, into)).await?;
        let mut reported_role = Err(NOT_POSTGRES);
        loop {
            match self.expect().await? {
                Message::DataRow(row) => {
                    let range = row.ranges().next().ok().flatten().flatten();
                    reported_role = match range.and_then(|range| row.buffer().get(range)) {
                        Some(b"false off") => Ok(ReportedRole::Primary("it is not in recovery, so it is a primary")),
                        Some(b"false on") => Err(Failed::Answered("it is read-only, though not in recovery".into())),
                        Some(b"true on") => Ok(ReportedRole::Replica("it is in recovery, so it is a replica")),
                        _ => Err(NOT_POSTGRES),
                    };
                }
                Message::ReadyForQuery(_) => return reported_role,
                _ => {}
            }
        }
    }

    async fn terminate(&mut self) {
        let mut message = BytesMut::new();
        frontend::terminate(&mut message);
        self.0.send(&message).await;
    }

    async fn send(&mut self, encode: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Failed> {
        let mut message = BytesMut::new();
        encode(&mut message).map_err(|_| Failed::Login("the login cannot be sent".into()))?;
        self.0.send(&message).await;
        Ok(())
    }

    /// The next message, unless it is an error.
    async fn expect(&mut self) -> Result<Message, Failed> {
        match self.receive().await? {
            Message::ErrorResponse(error) => Err(failure(&error)),
            message => Ok(message),
        }
    }

    /// The parser gets only whole messages, as it would make room for any length that the server names.
    async fn receive(&mut self) -> Result<Message, Failed> {
        loop {
            let &[_, 0, 0, high, low] = self.0.peek(PREFIX).await? else {
                return Err(NOT_POSTGRES);
            };
            let length = usize::from(u16::from_be_bytes([high, low])) + 1;
            match Message::parse(&mut self.0.take(length).await?) {
                Ok(Some(Message::NoticeResponse(_))) => {}
                Ok(Some(message)) => return Ok(message),
                _ => return Err(NOT_POSTGRES),
            }
        }
    }
}

/// The SQLSTATE.
fn state_of(error: &ErrorResponseBody) -> Vec<u8> {
    let field = error.fields().find(|field| Ok(field.type_() == b'C')).ok().flatten();
    field.map(|field| field.value_bytes().into()).unwrap_or_default()
}

fn failure(error: &ErrorResponseBody) -> Failed {
    match &state_of(error)[..] {
        CANNOT_CONNECT_NOW => {
            Failed::Answered("it is starting up or shutting down, or is a standby that takes no connections".into())
        }
        b"53300" => Failed::Answered("it has too many connections".into()),
        b"28P01" => Failed::Login("the server refuses the login".into()),
        [b'2', b'8', ..] => {
            Failed::Login("the server refuses the user, or pg_hba.conf does not let the controller in".into())
        }
        b"3D000" => Failed::Login("the probe's database does not exist".into()),
        b"42501" => Failed::Login("the user lacks a privilege, such as CONNECT".into()),
        _ => Failed::Answered("it answers with an error".into()),
    }
}

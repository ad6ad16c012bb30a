//! Just enough HTTP/1.1 to stand between a client and a server, or to play one.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use serde_json::Value;
use url::form_urlencoded;

/// The first byte that a client of TLS sends.
const TLS_HANDSHAKE: u8 = 22;

#[derive(Clone, Debug)]
pub struct Request {
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn new(method: &str, target: &str) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        Request {
            at: Instant::now(),
            method: method.into(),
            path: path.into(),
            query,
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    fn read(reader: &mut impl BufRead) -> Option<Self> {
        // A client that tries TLS first would otherwise wait for an answer to its handshake.
        if reader.fill_buf().ok()?.first() == Some(&TLS_HANDSHAKE) {
            return None;
        }
        let mut lines = reader
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut words = first.split(' ');
        let mut request = Request::new(words.next()?, words.next()?);
        request.headers = lines
            .filter_map(|line| {
                line.split_once(": ")
                    .map(|(k, v)| (k.to_lowercase(), v.into()))
            })
            .collect();
        request.body = vec![
            0;
            request
                .header("content-length")
                .map_or(Some(0), |length| length.parse().ok())?
        ];
        reader.read_exact(&mut request.body).ok()?;
        Some(request)
    }

    pub fn target(&self) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.query)
            .finish();
        format!("{}?{query}", self.path)
            .trim_end_matches('?')
            .to_owned()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        find(&self.headers, name)
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        find(&self.query, name)
    }
}

fn find<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs
        .iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.as_str())
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Response {
            status,
            headers: Vec::new(),
            body: body.to_string().into(),
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let headers: String = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let head = format!(
            "HTTP/1.1 {} -\r\n{headers}Content-Length: {}\r\n\r\n",
            self.status,
            self.body.len()
        );
        [head.as_bytes(), &self.body].concat()
    }

    pub fn send(&self, stream: &mut TcpStream) -> io::Result<()> {
        stream.write_all(&self.to_bytes())
    }
}

/// A server on loopback with a thread for each connection. It stops listening when dropped.
pub struct Listener {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    /// An error from `answer` closes the connection.
    pub fn start(
        answer: impl Fn(Request, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Listener {
            address: socket.local_addr().unwrap(),
            stopped: Arc::default(),
        };
        let answer = Arc::new(answer);
        let stopped = Arc::clone(&listener.stopped);
        thread::spawn(move || {
            for mut stream in socket
                .incoming()
                .flatten()
                .take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let answer = Arc::clone(&answer);
                thread::spawn(move || -> io::Result<()> {
                    stream.set_nodelay(true)?;
                    let mut reader = BufReader::new(stream.try_clone()?);
                    std::iter::from_fn(|| Request::read(&mut reader))
                        .try_for_each(|request| answer(request, &mut stream))
                });
            }
        });
        listener
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        // This wakes the thread that waits for connections.
        TcpStream::connect(self.address).ok();
    }
}

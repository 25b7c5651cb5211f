//! rdkafka, against librdkafka's mock cluster. That speaks the protocol over loopback, but is not
//! a real broker.

use std::time::Duration;

use fibrant::WaitError::TimedOut;
use fibrant::wait;
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{DefaultProducerContext, FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::support::*;

const TOPIC: &str = "numbers";

fn start() -> (MockCluster<'static, DefaultProducerContext>, FutureProducer, StreamConsumer) {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic(TOPIC, 1, 1).unwrap();
    let mut config = ClientConfig::new();
    let producer = config.set("bootstrap.servers", cluster.bootstrap_servers()).create().unwrap();
    let consumer: StreamConsumer =
        config.set("group.id", "test").set("enable.auto.commit", "false").create().unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_offset(TOPIC, 0, Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    (cluster, producer, consumer)
}

async fn send(producer: &FutureProducer, number: usize) {
    let payload = [number as u8];
    producer
        .send(FutureRecord::<(), _>::to(TOPIC).payload(&payload), Duration::ZERO)
        .await
        .unwrap();
}

fn receive(consumer: &StreamConsumer) -> Result<usize, fibrant::WaitError> {
    wait(consumer.recv()).map(|message| message.unwrap().payload().unwrap()[0].into())
}

#[test]
fn many_tasks_produce_and_consume_at_once() {
    on_one_worker(|| {
        let (_cluster, producer, consumer) = start();
        let produce = || drop(at_once(|number| wait(send(&producer, number)).unwrap(), || ()));
        let mut numbers = at_once(|_| receive(&consumer).unwrap(), produce);
        numbers.sort();
        assert!(numbers.into_iter().eq(0..MANY));
    });
}

#[test]
fn a_deadline_ends_a_receive_and_a_send() {
    on_one_worker(|| {
        let (cluster, producer, consumer) = start();
        assert_eq!(under_deadline(|| receive(&consumer)), Err(TimedOut));
        wait(send(&producer, 1)).unwrap();
        assert_eq!(receive(&consumer), Ok(1));
        cluster.broker_down(1).unwrap();
        assert_eq!(under_deadline(|| wait(send(&producer, 2))), Err(TimedOut));
    });
}

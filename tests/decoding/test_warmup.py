from stream_rec.settings.source import SourceSettings
from stream_rec.source import Delivery, dedupe
from stream_rec_consumers.decoder import Decoder
from stream_rec_consumers.fields import json_spans, search
from stream_rec_consumers.fields.packed import Packed
from stream_rec_consumers.files import checksums
from stream_rec_consumers.formats.registry import avro_columns
from stream_rec_consumers.warmup import warm_up
from tests.support.decoding import click, message


def test_real_messages_need_no_kernel_that_the_warm_up_left_out():
    warm_up()
    kernels = [dedupe._mark_fresh, avro_columns._run, json_spans._find_members, json_spans._find_elements]
    kernels += [json_spans._classify, json_spans._copy_texts, search._match_signatures, checksums._hash]
    assert {len(kernel.signatures) for kernel in kernels} == {1}

    decoded = Decoder(SourceSettings(mapping={"event_id": "id", "item": "item_id[]"}), "topic").decode(
        [message(click(id=1))] * 2
    )
    assert len(dedupe.Deduplicator(5).filter(Delivery(decoded.events, decoded.tally(), {})).events) == 1
    assert len(set(checksums.hashes_of(decoded.events))) == 1
    schema = {"type": "record", "name": "Click", "fields": [{"name": "user_id", "type": "string"}]}
    assert avro_columns.ColumnReader(schema, {}, [("user_id",)]).read(Packed.of([b"\2u"]))[0].objects() == [
        {"user_id": "u"}
    ]
    assert {len(kernel.signatures) for kernel in kernels} == {1}

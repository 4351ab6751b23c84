"""Mappings for well-known producers. Each is the settings that a user would otherwise write."""

from typing import Any

_SEGMENT = {
    "root": ["batch[]", "$"],
    "user": ["userId", "anonymousId"],
    "item": [
        "properties.product_id",
        "properties.products[].product_id",
        "properties.products[].sku",
        "properties.sku",
    ],
    "time": ["timestamp", "originalTimestamp"],
    "type": ["event", "type"],
    "order": "properties.order_id",
    "price": ["properties.products[].price", "properties.price"],
    "quantity": ["properties.products[].quantity", "properties.quantity"],
    "revenue": ["properties.revenue", "properties.total", "properties.value"],
    "request": ["properties.request_id", "properties.products[].request_id"],
    "position": [],
    "event_id": "messageId",
    "deleted": [],
    "anonymous": ["previousId", "anonymousId"],
}

_SNOWPLOW_ENTITY = "52.data[schema=iglu:com.snowplowanalytics.snowplow.ecommerce/{}/*].data.{}".format
_SNOWPLOW_DEVICE = ["15", "52.data[schema=iglu:com.snowplowanalytics.snowplow/client_session/*].data.userId"]
"""On the web, domain_userid. Mobile trackers put the installation's id in the session entity."""

PRESETS: dict[str, dict[str, Any]] = {
    "segment": _SEGMENT,
    "rudderstack": _SEGMENT,
    "snowplow": {
        "format": "tsv",
        "user": ["12", *_SNOWPLOW_DEVICE],  # user_id first
        "anonymous": _SNOWPLOW_DEVICE,
        "merge_on_any_event": True,
        "item": [_SNOWPLOW_ENTITY("product", "id"), "58.data.data.sku", "68"],  # contexts, event, ti_sku
        "time": ["124", "3"],  # derived_tstamp, collector_tstamp
        "type": ["58.data.data.type", "126"],  # the ecommerce action, event_name
        "types": {"page_view": 0},
        # The numbers are ti_orderid, ti_price and ti_quantity.
        "order": [
            _SNOWPLOW_ENTITY("transaction", "transaction_id"),
            _SNOWPLOW_ENTITY("refund", "transaction_id"),
            "67",
        ],
        "price": [_SNOWPLOW_ENTITY("product", "price"), "71"],
        "quantity": [_SNOWPLOW_ENTITY("product", "quantity"), "72"],
        "revenue": [],
        "request": "52.data[schema=iglu:*].data.request_id",  # in an entity of the site's own
        "position": [],
        "event_id": "6",
    },
    "ga4": {
        "user": ["user_id", "user_pseudo_id"],
        "anonymous": "user_pseudo_id",
        "merge_on_any_event": True,
        "item": "items[].item_id",
        "time": "event_timestamp",
        "type": "event_name",
        "order": "ecommerce.transaction_id",
        "price": "items[].price",
        "quantity": "items[].quantity",
        "revenue": "items[].item_revenue",
        "request": "event_params[key=request_id].value.string_value",
        "position": [],
        "types": {"page_view": 0, "click": 0},  # of a page and of an outbound link: neither has items
    },
    "connect": {"root": "payload", "operation": "__op"},
    "cloudevents": {
        "root": ["data", "$"],
        "time": ["@header.ce_time", "$.time", "timestamp"],
        "type": ["event_type", "@header.ce_type", "$.type"],
        "event_id": ["@header.ce_id", "$.id"],
        "event_source": ["@header.ce_source", "$.source"],
    },
    # The last two roots and the names with underscores are those of records that ExtractNewRecordState has flattened.
    "debezium": {
        "root": ["after", "payload.after", "payload", "$"],
        "time": ["timestamp", "$.source.ts_ms", "$.payload.source.ts_ms", "__source_ts_ms", "__ts_ms"],
        "operation": ["$.op", "$.payload.op", "__op", "@header.__op"],
    },
    # `viewtime` is a counter, not a time.
    "datagen-pageviews": {"user": "userid", "item": "pageid", "time": []},
    "datagen-shoe-clickstream": {"user": "user_id", "item": "product_id", "time": "ts"},
}

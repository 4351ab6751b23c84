"""Which mapper reads which role of topic."""

from stream_rec.settings.mapping import MappingSettings
from stream_rec.settings.source import SourceSettings
from stream_rec_consumers.mapping.catalogue import CatalogueMapper
from stream_rec_consumers.mapping.events import EventMapper
from stream_rec_consumers.mapping.mapper import Mapper


def mapper_for(settings: SourceSettings, mapping: MappingSettings, topic: str, one_of_many: bool = False) -> Mapper:
    """`one_of_many` is for a file, whose events may be in other files too."""
    if mapping.role == "catalogue":
        return CatalogueMapper(settings, mapping, topic)
    return EventMapper(settings, mapping, topic, one_of_many)

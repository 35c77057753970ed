"""The routes that read the numbers in an image or a document."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field
from starlette.responses import Response

from model.ocr.options import parse_filters
from model.ocr.pipeline import Source
from model.ocr.tokens import LowConfidenceReason
from service.http.endpoint import RequestContext, Router
from service.http.schemas import ModelId

router = Router(tags=["read"])

Box = Annotated[
    tuple[int, int, int, int],
    Field(
        description="Left, top, right and bottom, in pixels of the page as sent.",
        examples=[[40, 12, 71, 58]],
    ),
]
PageNumber = Annotated[int, Field(ge=1, description="Page numbers start at 1.")]


def _stringify_edges(edges: object) -> object:
    return list(map(str, edges)) if isinstance(edges, list) else edges


class ReadOptions(BaseModel):
    region: Annotated[list[str], BeforeValidator(_stringify_edges)] = Field(
        default_factory=list,
        description="Read only this part of each page: left,top,right,bottom in pixels.",
        examples=[["40,10,300,90"]],
    )
    pattern: str | None = Field(
        None,
        description="A regular expression for a number's whole text. Others are left out.",
        examples=[r"\d+\.\d"],
    )
    caption: str | None = Field(
        None,
        description="A case-insensitive regular expression. Only the numbers whose `caption`, "
        "`row_label` or `column_label` it is found in are returned.",
        examples=["total|amount due"],
    )
    page: PageNumber | None = Field(None, description="Read only this page. Default: all.")


class PageOptions(BaseModel):
    page: PageNumber = 1


class Digit(BaseModel):
    label: str = Field(examples=["7"])
    probability: float = Field(examples=[0.998])
    box: Box


class Number(BaseModel):
    text: str = Field(
        description="With its signs, brackets and separators as written.", examples=["-1,207.5"]
    )
    confident: bool = Field(description="Whether the whole text can be trusted.")
    probability: float = Field(description="That `text` is exact.", examples=[0.98])
    doubt: LowConfidenceReason | None = Field(
        description="The main reason why it is not confident."
    )
    box: Box | None
    page: PageNumber | None
    caption: str | None = Field(
        description="The printed words that label it, to its left or above.", examples=["Total"]
    )
    token: str = Field(
        description="The whole word, letters and currency included.", examples=["-$1,207.5"]
    )
    value: str | None = Field(
        description="A plain decimal, or null for an identifier, a date or an ambiguous separator.",
        examples=["-1207.5"],
    )
    row_label: str | None = Field(description="The words that label its row.", examples=["Rent"])
    column_label: str | None = Field(description="The header of its column.", examples=["Debit"])


class PageSize(BaseModel):
    width: int
    height: int
    rotation: Literal[0, 90, 180, 270] | None = Field(
        description="The clockwise rotation that makes the page upright. Null if it was not read."
    )
    source: Source | None = Field(description="Where its words came from. Null if it was not read.")


class Reading(Number):
    """The most prominent number, whose `text` is empty if there is none, and all the others."""

    digits: list[Digit] = Field(description="From left to right.")
    numbers: list[Number] = Field(description="Every number, in reading order.")
    pages: list[PageSize] = Field(description="Every page of the file. A PDF's are at 200 dpi.")
    model: ModelId


@router.endpoint(
    "POST", "/read", body_type="image", response_model=Reading, read_only=True, operation_id="read"
)
async def read_numbers(context: RequestContext[ReadOptions]) -> dict[str, Any]:
    """Read the handwritten, printed and displayed numbers in an image, a TIFF or a PDF."""
    options = context.options
    region = ",".join(options.region) if any(options.region) else None
    filters = parse_filters(region, options.pattern, options.caption)
    response = await context.state.ocr.read_numbers(context.image, filters, options.page)
    return response | {"model": context.state.embedder.model_id}


@router.endpoint(
    "POST", "/read/page", body_type="image", response_model="image/jpeg", read_only=True
)
async def read_page(context: RequestContext[PageOptions]) -> Response:
    """Render a page as a JPEG, on which /read's boxes can be drawn. A large one is downscaled."""
    jpeg = await context.state.ocr.render_jpeg(context.image, context.options.page)
    return Response(jpeg, media_type="image/jpeg")

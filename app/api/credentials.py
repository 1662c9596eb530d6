"""/api/credentials"""

from fastapi import APIRouter

router = APIRouter(tags=["identity"])

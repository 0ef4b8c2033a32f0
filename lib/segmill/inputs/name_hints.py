"""What a column's name suggests about its values. A hint never decides alone."""

import re
from enum import Enum


def _compile_words(words: str, chinese_words: str, suffix: str = r"($| )") -> re.Pattern[str]:
    return re.compile(
        rf"(^| )({words.replace(' ', '|')}){suffix}|{chinese_words.replace(' ', '|')}"
    )


class NameHint(Enum):
    """Each value is a pattern for a name in lower case, with one space between its words."""

    KEY = re.compile(
        r"(^| )(id|uuid|guid|key|index|phone|msisdn)$|^(column 1|unnamed 0|row ?number)$"
        r"|编号|用户id|户号"
    )
    # The word ends the name, so that "account length" and "phone calls" do not match.
    PERSONAL_IDENTIFIER = _compile_words(
        r"\w*phone tel telefono? mobile cell fax msisdn contact e?mail iban account acct card "
        r"pan ssn passport licen[cs]e imei imsi iccid mpan mprn nmi ean vin serial ref reference",
        "电话 手机 邮箱 账号 帐号 卡号 证号 身份证",
        suffix=r"( ?(number|num|no|nr|id|address|home|work|\d+))*$",
    )
    QUANTITY = _compile_words(
        r"[kmg]?wh [km]w cons consumption usage volume bytes amount spend revenue sales turnover "
        r"income salary balance price cost value total sum margin profit limit payments? monetary "
        r"population time timestamp ts epoch at",
        "金额 电量 收入 余额 消费 时间",
    )
    CODE = _compile_words(
        "code zip postcode zipcode region tariff channel type district branch dealer area",
        "代码 类别 类型 地区",
    )
    DATE = _compile_words(
        r"\w*date dt day time since born dob birth\w* datum fecha joined created opened expiry",
        "日期 时间 生日",
    )
    PAST_DATE = _compile_words(r"born dob birth\w*", "出生 生日")
    FUTURE_DATE = _compile_words(
        r"due ends? expir\w* maturity renewal until next", "到期 截止 结束"
    )

    def matches(self, name: str) -> bool:
        """Whether the column name `name`, in any case style, has this hint."""
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()
        return bool(self.value.search(words))
